name: switchback
description: Judges a pull request, or heals a red branch, in a sandbox that has no network and no secrets.

inputs:
  command:
    description: "`verify` or `heal`."
    required: true
  args:
    description: More options for the command, separated by spaces.
    default: ""
  base:
    description: For `verify`, the revision to compare with. By default it is what the pull request is merged into.
    default: ${{ github.event.pull_request.base.sha || github.event.merge_group.base_sha }}
  publish:
    description: For `heal`, whether to push and open the pull request or issue. Never done for a fork.
    default: "false"
  token:
    description: For publishing. It needs to write contents, pull requests and issues.
    default: ${{ github.token }}

outputs:
  status:
    description: The command's exit status.
    value: ${{ steps.run.outputs.status }}
  result:
    description: The path of the command's JSON.
    value: ${{ steps.run.outputs.result }}

runs:
  using: composite
  steps:
    - name: Build switchback, unless it is on the path
      shell: bash
      # Outside the checkout, whose own Cargo settings must not apply.
      working-directory: ${{ github.action_path }}
      run: |
        command -v switchback && exit
        rustup toolchain install 1.95 --profile minimal --no-self-update
        cargo +1.95 install --locked --path crates/switchback --root "$RUNNER_TEMP/switchback"
        echo "$RUNNER_TEMP/switchback/bin" >>"$GITHUB_PATH"
    - name: Allow the user namespaces that the sandbox needs
      if: runner.environment == 'github-hosted'
      shell: bash
      run: sudo sysctl --ignore kernel.apparmor_restrict_unprivileged_userns=0
    - id: run
      shell: bash
      run: '"$GITHUB_ACTION_PATH/scripts/action"'
      env:
        COMMAND: ${{ inputs.command }}
        ARGS: ${{ inputs.args }}
        BASE: ${{ inputs.base }}
        EVENT_BASE: ${{ github.event.pull_request.base.sha || github.event.merge_group.base_sha }}
        DEFAULT_BRANCH: ${{ github.event.repository.default_branch }}
        PUBLISH: ${{ inputs.publish }}
        TOKEN: ${{ inputs.publish == 'true' && inputs.token || '' }}
        HEAD_REPOSITORY: ${{ github.event.pull_request.head.repo.full_name || github.event.workflow_run.head_repository.full_name }}
