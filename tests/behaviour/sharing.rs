//! Invocations whose status a framework reports, and that nobody owns.

use longlog::{Append, Error, Event, Lease, Point, Result, Seq, Session, Status, Step};

use crate::fixtures::*;
use crate::support::{Site, on_every_backend};

on_every_backend![
    a_shared_lease_sets_any_status_and_nothing_fences_it,
    a_marker_and_an_end_in_one_append_leave_an_invocation_ended,
    an_ended_invocation_can_discard_its_steps,
];

fn status(session: &Session) -> Result<Status> {
    Ok(session.replay("run")?.invocation.status)
}

fn shared() -> Append {
    Append::under(&Lease::shared("run"))
}

fn a_shared_lease_sets_any_status_and_nothing_fences_it(site: Site) -> Result<()> {
    let (store, session) = start(&site)?;
    session
        .append(shared().event(say("asked")).step(Step::Paused { reason: "approval".into() }))?;
    assert_eq!(status(&session)?, Status::Paused);

    session.resume("run")?;
    session.append(shared().event(say("answered")).step(Step::Completed))?;
    session.append(shared().event(say("late")))?;
    assert_eq!(status(&session)?, Status::Completed);

    let again = shared().event(say("again")).step(Step::Began);
    session.append(again.clone())?;
    site.clock.advance(LEASE);
    assert_eq!(status(&session)?, Status::Interrupted);
    session.renew(&Lease::shared("run"))?;
    assert_eq!(status(&session)?, Status::Running);
    assert_sound(&store);

    let stored = records(&store, "checkpoints")?;
    session.append(shared().step(Step::Began))?;
    assert_eq!(records(&store, "checkpoints")?, stored, "nothing changed");
    session.append(shared().step(Step::Completed))?;
    session.append(again)?;
    assert_eq!(status(&session)?, Status::Completed, "a retry applies nothing");

    session.append(chatter(1..=2))?;
    compact(&session, 1)?;
    assert_refused!(session.append(shared().step(Step::Began)), Error::InvocationStatus { .. });
    Ok(())
}

fn a_marker_and_an_end_in_one_append_leave_an_invocation_ended(site: Site) -> Result<()> {
    let (store, session) = start(&site)?;
    let lease = session.begin("run")?;
    session.append(Append::under(&lease).event(say("1")).event(say("2")).step(Step::Completed))?;
    for seq in [2, 1] {
        let mut marker = Event::default();
        marker.rewind = Some(Point::Seq(Seq(seq)));
        session.append(shared().event(marker).step(Step::Completed))?;
        assert_eq!(status(&session)?, Status::Completed);
        assert_sound(&store);
    }
    Ok(())
}

fn an_ended_invocation_can_discard_its_steps(site: Site) -> Result<()> {
    let (_store, session) = start(&site)?;
    let lease = session.begin("run")?;
    let mut append = Append::under(&lease);
    append.discard_steps = true;
    session.append(append.clone().step(Step::AgentSaved { agent: "a".into(), state: 1.into() }))?;
    assert_eq!(session.replay("run")?.agents.len(), 1);
    session.append(append.step(Step::Completed))?;
    assert_eq!((session.replay("run")?.agents.len(), status(&session)?), (0, Status::Completed));
    Ok(())
}
