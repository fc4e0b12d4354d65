"""When each op runs, and where each tensor lies in the arena."""

PASSES = {
    "check-memory-plan": "check:CheckMemoryPlan",
    "copy-old-state": "old_state:CopyOldState",
    "plan-memory": "plan:PlanMemory",
    "schedule": "schedule:Schedule",
}
