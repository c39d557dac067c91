# yaml-language-server: $schema=../../docs/job-file.schema.json
#
# Builds this folder on one agent, and tests the result in four shards on whichever have room:
#
#   muster submit examples/units/muster.yaml
#
# It ends by printing the command that downloads the reports. The agents need only Node.
defaults:
  timeout: 5m
  input: [.]
jobs:
  build:
    run: node build.js
    artifact: [dist/**]
  test:
    needs: [build]
    count: 4
    strategy: spread
    run: |
      node --test --test-shard="$((MUSTER_JOB_INDEX + 1))/$MUSTER_JOB_COUNT" \
        --test-reporter=spec --test-reporter-destination=stdout \
        --test-reporter=junit --test-reporter-destination=report.xml
    artifact: [report.xml]
