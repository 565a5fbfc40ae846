"""The native API: a durable log, a crash and a resume, compaction, and a fork."""

import tempfile

from longlog import Event, Store, steps

with tempfile.TemporaryDirectory() as directory:
    with Store(directory) as store:
        session = store.create_session("shop", "ada", "order-7", state={"items": 0})
        lease = session.begin("checkout")
        session.append(
            Event("agent", "Charging the card.", calls=["c1"], state_delta={"items": 2}),
            steps.CallStarted("c1", "charge", {"cents": 4200}),
            lease=lease,
        )
        # The process stops here, before the tool's result is stored.

    with Store(directory) as store:
        for found in store.invocations(unfinished=True):
            print(f"{found.id} is {found.status}")
            session = store.session(*found.session)
            lease, replay = session.resume(found.id)
            for call in replay.pending_calls:
                print(f"repeating {call.tool}({call.arguments}) under key {call.idempotency_key}")
                result = Event("tool", {"paid": True}, results=[call.id])
                session.append(result, steps.CallFinished(call.id, result.content), lease=lease)
            session.append(steps.Completed(), lease=lease)

        for turn in range(40):
            session.append(Event("user", f"Message {turn}", invocation_id=f"turn-{turn}"))
        session.compact(lambda plan: f"{len(plan.events)} events about an order")
        context = session.context()
        print(f"context: {[each.text for each in context.summaries]}, {len(context.events)} events")

        fork = session.fork("order-7-retry", before_invocation="turn-39")
        print(f"{fork.key.id} has the state {fork.state()}")
