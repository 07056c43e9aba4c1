from agentlab.cli.command import Commands


def register(commands: Commands) -> None:
    pass
