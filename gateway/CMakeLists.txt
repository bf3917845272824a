tessera_protobuf(gateway)
