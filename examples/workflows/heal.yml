name: Test and heal

on:
  push:
    branches: [main]

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - run: pip install --editable . pytest
      - run: pytest

  heal:
    needs: test
    if: failure()
    runs-on: ubuntu-24.04
    concurrency: heal-${{ github.ref }}
    permissions:
      contents: write
      issues: write
      pull-requests: write
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
          persist-credentials: false
      - run: pip install --editable . pytest
      - uses: OWNER/switchback@COMMIT
        with:
          command: heal
          publish: true
          args: --model anthropic/claude-sonnet-5-5 --max-cost 1
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
