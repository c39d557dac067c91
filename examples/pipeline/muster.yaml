# yaml-language-server: $schema=../../docs/job-file.schema.json
#
# Takes a project from a git URL to a release. With Muster running on this machine, and Node and git installed:
#
#   node examples/pipeline/serve.js &            # stands in for your git host
#   muster submit examples/pipeline/muster.yaml  # one shard fails, and the report says which
#   muster job retry PIPELINE_ID                 # runs that shard and the report again, and prints a new ID
#   muster job approve NEW_ID
#   muster job logs --follow NEW_ID
#
# Submit it once more, and the builds find their table in the cache.
defaults:
  git: http://127.0.0.1:7480/primes.git#main
  timeout: 5m
jobs:
  build:
    matrix: { FORMAT: [mjs, cjs] }
    cache: .cache
    cache-key: build.mjs
    run: node build.mjs
    artifact: dist
  test:
    needs: build
    count: 3
    run: node test.mjs
    artifact: result.txt
  report:
    needs: "test:results"
    when: always
    run: cat results/*/result.txt
  release:
    needs: [build, "test:results"]
    approve: true
    run: echo releasing dist/* from "$(git rev-parse --short HEAD)"
