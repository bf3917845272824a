package main

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"strconv"

	"cloud.google.com/go/bigtable"
)

// A row's contents follow from its key, so every answer can be checked without a copy of the data.

const (
	family     = "f"
	valueBytes = 100
	noiseBytes = 1 << 20 // Far more than a compressor's window.
	timestamp  = bigtable.Timestamp(1_700_000_000_000_000)
)

var qualifiers = [...]string{"c0", "c1", "c2", "c3", "c4", "c5", "c6", "c7", "c8", "c9"}

var noise = func() []byte {
	data := make([]byte, noiseBytes+len(qualifiers)*valueBytes)
	rand.NewChaCha8([32]byte{}).Read(data)
	return data
}()

type rowID uint64

// nthRow scatters consecutive rows over the keys. The factor is odd, so no two collide.
func nthRow(n int64) rowID { return rowID(n) * 0x9e3779b97f4a7c15 }

func (id rowID) key() string { return fmt.Sprintf("%016x", uint64(id)) }

func parseKey(key string) (rowID, error) {
	id, err := strconv.ParseUint(key, 16, 64)
	return rowID(id), err
}

func (id rowID) value(column int) []byte {
	return noise[int(id%noiseBytes)+column*valueBytes:][:valueBytes]
}

func (id rowID) mutation() *bigtable.Mutation {
	mutation := bigtable.NewMutation()
	for column, qualifier := range qualifiers {
		mutation.Set(family, qualifier, timestamp, id.value(column))
	}
	return mutation
}

func (id rowID) check(row bigtable.Row) error {
	cells := row[family]
	if len(row) != 1 || len(cells) != len(qualifiers) {
		return fmt.Errorf("row %s has %d cells, not %d", id.key(), len(cells), len(qualifiers))
	}
	for column, cell := range cells {
		if cell.Column[len(family)+1:] != qualifiers[column] || cell.Timestamp != timestamp ||
			!bytes.Equal(cell.Value, id.value(column)) {
			return fmt.Errorf("row %s has a wrong cell in %q", id.key(), cell.Column)
		}
	}
	return nil
}
