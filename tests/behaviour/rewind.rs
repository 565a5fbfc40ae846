//! Going back: in place, or into a new session.

use longlog::{
    Append, Checkpoint, Error, Expiry, NewSession, Point, Read, Result, Seq, Session, Status, Step,
    Store,
};

use crate::fixtures::*;
use crate::support::{Site, on_every_backend};

on_every_backend![
    a_rewind_restores_state_and_leaves_the_log_readable,
    a_rewind_drops_the_summaries_that_reach_its_point,
    a_point_that_cannot_be_reached_says_why,
    a_rewind_reopens_an_invocation_and_fences_its_owner,
    a_checkpoint_that_was_undone_can_be_made_again,
    a_checkpoint_that_was_undone_can_be_made_again_with_other_content,
    a_checkpoint_that_went_with_its_invocation_can_be_made_again,
    a_frameworks_marker_may_name_what_is_not_there,
    a_fork_shares_nothing_with_its_parent,
    a_long_fork_is_whole,
    a_fork_from_before_a_rewind_resumes_what_that_reopened,
];

fn three_steps(site: &Site, keep_history: bool) -> Result<Session> {
    let new = NewSession::default().state(state(r#"{"tenant":"t"}"#).into());
    let session = site.open()?.create_session(KEY, new.keep_history(keep_history))?;
    let last = say("two").invocation("last").set("x", 2).set("y", 2).set("user:seen", true);
    session.append(vec![say("zero"), say("one").set("x", 1), last])?;
    Ok(session)
}

fn a_rewind_restores_state_and_leaves_the_log_readable(site: Site) -> Result<()> {
    let session = three_steps(&site, false)?;
    assert_eq!(session.rewind(Point::Invocation("last".into()))?.seq, Seq(4));
    assert_eq!(session.state()?, state(r#"{"tenant":"t","x":1,"user:seen":true}"#));
    assert_eq!(session.state_at(Seq(4))?, state(r#"{"tenant":"t","x":1}"#));
    assert_eq!(shown(&session)?, [1, 2]);
    let log = events(&session, Read::tail(2))?;
    assert_eq!((log[0].rewound, log[1].rewinds_to), (true, Some(Seq(3))));

    compact(&session, 0)?;
    assert_eq!(session.context()?.summaries[0].text, "[1, 2]");
    Ok(())
}

fn a_rewind_drops_the_summaries_that_reach_its_point(site: Site) -> Result<()> {
    let session = three_steps(&site, true)?;
    compact(&session, 2)?;
    let mut absorbing = retaining(0);
    absorbing.max_summaries = 1;
    session.compact_with(&absorbing, &listing)?;

    session.rewind(Point::Event("two".into()))?;
    let context = session.context()?;
    assert_eq!(Vec::from_iter(context.summaries.iter().map(|each| &*each.text)), ["[1]"]);
    assert_eq!((seqs(&context.events), &session.state()?["x"]), (vec![2], &1.into()));
    Ok(())
}

fn a_point_that_cannot_be_reached_says_why(site: Site) -> Result<()> {
    let session = three_steps(&site, false)?;
    compact(&session, 2)?;
    assert_eq!(session.rewind(Point::Event("zero".into())).err(), pruned(1, 2));
    assert_eq!(session.fork("copy", Some(Seq(1).into())).err(), pruned(1, 2));
    assert_refused!(session.rewind(Point::Event("other".into())), Error::EventNotFound { .. });
    assert_refused!(
        session.rewind(Point::Invocation("other".into())),
        Error::InvocationNotFound { .. }
    );
    assert_refused!(session.rewind(Seq(0)), Error::Invalid { .. });
    assert_refused!(session.rewind(Seq(4)), Error::Invalid { .. });

    session.rewind(Seq(2))?;
    assert_refused!(session.rewind(Seq(3)), Error::Rewound { seq: Seq(3) });
    assert_refused!(session.append(say("one").set("x", 1)), Error::Rewound { seq: Seq(2) });
    Ok(())
}

fn a_rewind_reopens_an_invocation_and_fences_its_owner(site: Site) -> Result<()> {
    let (_store, session) = start(&site)?;
    let lease = session.begin("run")?;
    let saved = |n: i32| Step::AgentSaved { agent: "clerk".into(), state: n.into() };
    session.append(Append::under(&lease).event(say("one")).step(saved(1)))?;
    session.append(Append::under(&lease).event(say("two")).step(saved(2)).step(Step::Completed))?;
    compact(&session, 1)?;

    session.rewind(Seq(2))?;
    assert_refused!(
        session.append(Append::under(&lease).event(say("three"))),
        Error::Fenced { .. }
    );
    let replay = session.replay("run")?;
    assert_eq!((replay.invocation.status, seqs(&replay.events)), (Status::Interrupted, vec![1]));
    assert_eq!(replay.agents, state(r#"{"clerk":1}"#));
    Ok(())
}

fn a_checkpoint_that_was_undone_can_be_made_again(site: Site) -> Result<()> {
    let (_store, session) = start(&site)?;
    let run = |session: &Session, event| {
        let lease = session.append(Checkpoint::new("run", Step::Began).id("begin"))?.lease;
        let under = || Append::under(lease.as_ref().expect("it began"));
        let finished = |agent: &str| {
            Checkpoint::new("run", Step::AgentFinished { agent: agent.into() }).id(agent)
        };
        session.append(under().checkpoint(finished("before")))?;
        session.append(under().event(say(event)).checkpoint(finished("after")))?;
        session.replay("run").map(|replay| replay.finished_agents.len())
    };
    assert_eq!(run(&session, "first")?, 2);
    assert_eq!(run(&session.fork("copy", Some(Seq(1).into()))?, "first")?, 2);
    session.rewind(Seq(1))?;
    assert_refused!(session.replay("run"), Error::InvocationNotFound { .. });
    assert_eq!(run(&session, "second")?, 2);
    Ok(())
}

fn a_checkpoint_that_was_undone_can_be_made_again_with_other_content(site: Site) -> Result<()> {
    let (_store, session) = start(&site)?;
    let saved = |invocation: &str, state: i32| {
        let step = Step::AgentSaved { agent: "clerk".into(), state: state.into() };
        Checkpoint::new(invocation, step).id("saved")
    };
    let lease = session.begin("run")?;
    session.append(
        Append::under(&lease).event(say("a")).event(say("b")).checkpoint(saved("run", 1)),
    )?;
    let other = session.begin("other")?;
    for (lease, id) in [(&lease, "run"), (&other, "other")] {
        let standing = session.append(Append::under(lease).checkpoint(saved(id, 2)));
        assert_refused!(standing, Error::IdReused { .. });
    }

    session.rewind(Seq(2))?;
    let (lease, _) = session.resume("run")?;
    session.append(Append::under(&lease).checkpoint(saved("run", 2)))?;
    assert_eq!(session.replay("run")?.agents["clerk"], 2.into());
    Ok(())
}

fn a_checkpoint_that_went_with_its_invocation_can_be_made_again(site: Site) -> Result<()> {
    let (_store, session) = start(&site)?;
    let run = |event: &str, agent: &str| {
        let step = Checkpoint::new("run", Step::AgentFinished { agent: agent.into() }).id("first");
        session.append(Append::under(&session.begin("run")?).checkpoint(step).event(say(event)))
    };
    run("a", "clerk")?;
    session.rewind(Seq(1))?;
    run("b", "porter")?;
    assert_eq!(Vec::from_iter(session.replay("run")?.finished_agents), ["porter"]);
    Ok(())
}

fn a_frameworks_marker_may_name_what_is_not_there(site: Site) -> Result<()> {
    let session = three_steps(&site, false)?;
    for (id, invocation) in [("unknown", "other"), ("known", "last"), ("undone", "last")] {
        let mut marker = say(id).set("x", id);
        marker.rewind = Some(Point::Invocation(invocation.into()));
        session.append(marker)?;
        assert_eq!(session.state()?["x"], id.into());
        assert_eq!(shown(&session)?.len(), if id == "unknown" { 3 } else { 2 });
    }
    Ok(())
}

fn a_fork_shares_nothing_with_its_parent(site: Site) -> Result<()> {
    let (store, parent) = start(&site)?;
    let ids = |session: &Session| -> Result<String> {
        session.events(Read::all()).map(|event| Ok(event?.event.id)).collect()
    };
    parent.append(Vec::from(["A", "B", "C"].map(|id| say(id).set("last", id))))?;
    let fork = parent.fork("fork", Some(Point::Event("B".into())))?;
    fork.append(say("D"))?;
    assert_eq!((ids(&fork)?, ids(&parent)?), ("AD".into(), "ABC".into()));
    assert_refused!(parent.fork("fork", None), Error::SessionExists { .. });

    parent.delete()?;
    store.expire(&Expiry::default())?;
    let fork = site.reopen(store)?.session(fork.key())?;
    assert_eq!((ids(&fork)?, fork.state()?), ("AD".into(), state(r#"{"last":"A"}"#)));
    Ok(())
}

fn a_fork_from_before_a_rewind_resumes_what_that_reopened(site: Site) -> Result<()> {
    let (_store, parent) = start(&site)?;
    let lease = parent.begin("i")?;
    parent.append(Append::under(&lease).event(say("asked")))?;
    parent.append(chatter(2..=3))?;
    parent.append(Append::under(&lease).event(say("answered")).step(Step::Completed))?;
    parent.rewind(Seq(4))?;

    let fork = parent.fork("fork", Some(Point::Seq(Seq(2))))?;
    assert_eq!(seqs(&fork.replay("i")?.events), [1]);
    Ok(())
}

fn a_long_fork_is_whole(site: Site) -> Result<()> {
    let (_store, parent) = start(&site)?;
    parent.append(chatter(1..=1200))?;
    let fork = parent.fork("", None)?;
    assert_eq!(events(&fork, Read::all())?, events(&parent, Read::all())?);
    assert!(fork.append(chatter(1..=1200))?.positions.iter().all(|position| position.retried));
    Ok(())
}

#[test]
fn a_rewind_frees_the_id_of_a_checkpoint_that_stood_at_a_summarys_end() -> Result<()> {
    let session = Store::open("memory:")?.session_or_create(KEY)?;
    session.append(chatter(1..=2))?;
    compact(&session, 0)?;
    for agent in ["first", "second"] {
        let step = Step::AgentFinished { agent: agent.to_owned() };
        let lease = session.begin("i")?;
        session.append(
            Append::under(&lease).checkpoint(Checkpoint::new("i", step).id("k")).event(say(agent)),
        )?;
        assert_eq!(Vec::from_iter(session.replay("i")?.finished_agents), [agent]);
        session.rewind(session.info()?.last_seq)?;
    }
    Ok(())
}
