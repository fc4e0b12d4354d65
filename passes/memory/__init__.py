"""When each op runs, and where each tensor lies in the arena."""

PASSES = {
    "check-memory-plan": "check:CheckMemoryPlan",
    "plan-memory": "plan:PlanMemory",
    "schedule": "schedule:Schedule",
}
