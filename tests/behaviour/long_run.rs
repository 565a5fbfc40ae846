//! A session's age costs nothing.

use longlog::{Event, ExtractiveSummarizer, Result, State};

use crate::fixtures::*;
use crate::support::{Backend, Site};

#[test]
fn the_context_after_100_000_turns_is_no_larger_than_after_1000() -> Result<()> {
    const TURNS: u64 = 100_000;
    let (store, session) = start(&Site::new(Backend::Memory))?;
    let (mut waiting, mut replayed, mut largest) = (Vec::new(), State::new(), [0; 2]);
    for number in 1..=TURNS {
        let (invocation, key) = (format!("turn-{number}"), format!("slot {}", number % 7));
        let question = Event::text("user", &format!("Where is order {number:06}?"));
        let answer = Event::text("agent", "It is on its way.").set(&key, number);
        waiting.extend([question, answer].map(|event| event.invocation(&invocation)));
        replayed.insert(key, number.into());

        // To save time, turns that are not measured are appended an interval at a time.
        let era = [1000, TURNS].iter().position(|end| (end - 99..=*end).contains(&number));
        if era.is_some() || number % 8 == 0 {
            session.append(std::mem::take(&mut waiting))?;
            session.compact(&ExtractiveSummarizer)?;
        }
        if let Some(era) = era {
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
    assert!(stored(&session)?.len() <= 2 + 20 + 14, "an overlap, the tail, and seven new turns");
    assert!(records(&store, "summaries")? <= 8);
    Ok(())
}
