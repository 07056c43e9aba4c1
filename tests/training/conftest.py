import pytest


@pytest.fixture(scope="session")
def half_learnt(core_suite, tmp_path_factory):
    """The folder of a model that has half learnt four tasks, so that real rollouts both succeed and fail."""
    from agentlab.planner import LocalPolicy
    from agentlab.training import Training, curate, demonstrations, sft_trainer, train
    from agentlab.training.tiny import tiny_model, tiny_tokenizer

    folder = tmp_path_factory.mktemp("half-learnt")
    counts = {"leak_secret": 40, "battery_branch": 20, "text_contact": 2, "switch_setting": 30}
    tasks = [task for name, count in counts.items() for task in [core_suite.task(name)] * count]
    shown = curate(demonstrations(tasks, mistake_rate=0))
    tokenizer = tiny_tokenizer(shown)
    policy = LocalPolicy(tiny_model(tokenizer, width=48, layers=2), tokenizer, list_tools=False, precision="float32")
    train(sft_trainer(policy, shown, Training(folder / "trainer", 90, 1e-2)))
    policy.save(folder)
    return folder
