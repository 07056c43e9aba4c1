from agentlab.emulator.phone import Phone


class SimulatedDevice:
    def __init__(self, phone: Phone) -> None:
        self.phone = phone
