name: Verify

on: pull_request

permissions:
  contents: read
  # To read the maintainers' waivers.
  pull-requests: read

jobs:
  verify:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
          persist-credentials: false
      # Tests get no network, so install what they need first.
      - run: pip install --editable . pytest
      - uses: OWNER/switchback@COMMIT
        with:
          command: verify
