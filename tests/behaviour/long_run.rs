//! A session's age costs nothing.

use longlog::{Event, ExtractiveSummarizer, Result, State};

use crate::fixtures::*;
use crate::support::{Backend, Site};

#[test]
fn the_context_after_100_000_turns_is_no_larger_than_after_1000() -> Result<()> {
    const TURNS: u64 = 100_000;
    let (store, session) = start(&Site::new(Backend::Memory))?;
    let (mut replayed, mut largest) = (State::new(), [0; 2]);
    for number in 1..=TURNS {
        let (invocation, key) = (format!("turn-{number}"), format!("slot {}", number % 7));
        let question = Event::text("user", &format!("Where is order {number:06}?"));
        let answer = Event::text("agent", "It is on its way.").set(&key, number);
        session.append(Vec::from([question, answer].map(|event| event.invocation(&invocation))))?;
        replayed.insert(key, number.into());
        session.compact(&ExtractiveSummarizer)?;

        if let Some(era) = [1000, TURNS].iter().position(|end| (end - 99..=*end).contains(&number))
        {
            largest[era] = largest[era].max(session.context_keeping(0)?.usage.tokens);
        }
    }
    let [early, late] = largest;
    println!("the largest contexts: {early} tokens early, {late} late");
    assert!(early > 0 && late * 10 <= early * 11, "{early} tokens early, {late} late");
    assert_eq!(
        [session.state()?, session.state_at(session.info()?.last_seq)?],
        [replayed.clone(), replayed]
    );
    assert_eq!(stored(&session)?.len(), 22, "the retained tail, and the next overlap");
    assert!(records(&store, "summaries")? <= 8);
    Ok(())
}
