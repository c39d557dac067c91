version: v2
modules:
  - path: proto
    excludes:
      - proto/vendor
    lint:
      use:
        - STANDARD
        - COMMENT_ENUM
        - COMMENT_RPC
        - COMMENT_SERVICE
      # gRPC fixes these names.
      ignore:
        - proto/grpc
    breaking:
      use:
        - FILE
  - path: proto/vendor
    lint:
      ignore:
        - proto/vendor
    breaking:
      ignore:
        - proto/vendor
