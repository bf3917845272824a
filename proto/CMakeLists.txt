tessera_protobuf(proto)
