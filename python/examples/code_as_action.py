"""CodeAct, with you as the model: each line of input is one action. Usage: code_as_action.py REPOSITORY"""

import sys

from switchback_env import CodeAct, Task

with Task(sys.argv[1]) as task, CodeAct(task.reset()) as session:
    print(CodeAct.API)
    for code in sys.stdin:
        print(session.run(code), end="")
        if session.terminated:
            break
    print(f"reward {session.reward:.2f}")
