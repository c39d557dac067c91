version: v2
clean: true
inputs:
  - directory: .
    paths:
      - proto/muster
      - proto/grpc
plugins:
  - local: protoc-gen-es
    out: proto/gen
    opt:
      - target=ts
      - import_extension=js
      - rewrite_imports=./buf/validate/*_pb.js:@bufbuild/protovalidate/gen
