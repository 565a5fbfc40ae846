//! Whether a turn costs more, and a kept history more than its share, as things pile up in a session.

use longlog::{Event, ExtractiveSummarizer, Session, Store};

use crate::report::{Report, Target};
use crate::timing::medians;
use crate::{Result, scratch};

/// Multiples of 64 turns, a whole cycle of roll-up, so that both have as many live summaries.
const AGES: [usize; 2] = [256, 2560];
const CYCLE: usize = 64;

/// What a turn's answer leaves behind.
type Residue = fn(Event, usize) -> Event;

const KINDS: [(&str, Residue); 5] = [
    ("images", |answer, _| Event::new("image/png", vec![7; 100_000]).author(answer.author)),
    ("20 new state keys", |answer, turn| {
        (0..20).fold(answer, |answer, key| answer.set(format!("{turn}-{key}"), 1))
    }),
    ("new anchors", |answer, turn| answer.anchor(format!("artifact:{turn}"))),
    ("open scopes", |answer, turn| answer.scope(format!("task-{turn}"))),
    ("unanswered calls", |answer, turn| answer.call(format!("call-{turn}"))),
];

pub fn measure(report: &mut Report) -> Result {
    for (name, residue) in KINDS {
        let directories = [scratch()?, scratch()?];
        let (mut sessions, mut bytes) = (Vec::new(), Vec::new());
        for (directory, age) in directories.iter().zip(AGES) {
            let store = Store::open(directory.path())?;
            let session = store.session_or_create(("bench", "user", "session"))?;
            for _ in 0..age {
                converse(&session, residue)?;
                session.compact(&ExtractiveSummarizer)?;
            }
            bytes.push(store.stats(0)?.records.iter().map(|each| each.bytes as f64).sum::<f64>());
            sessions.push(session);
        }
        let sessions: [Session; 2] = sessions.try_into().map_err(|_| "there are two")?;
        let mut compare = |what, [young, old]: [f64; 2], target| {
            report.measure(
                &format!("{what} with {name}, at ten times the age"),
                old / young,
                target,
                format!("{old:.2} ms against {young:.2} ms"),
            );
        };
        let turns = medians(&sessions, 2 * CYCLE, |session, timings| {
            timings.time(|| converse(session, residue).and_then(|()| Ok(session.prompt()?)))?;
            Ok(session.compact(&ExtractiveSummarizer).map(drop)?)
        })?;
        compare("A turn", turns, Target::AtMost(1.2));
        let compactions = medians(&sessions, CYCLE / 8, |session, timings| {
            (0..8).try_for_each(|_| converse(session, residue))?;
            timings.time(|| Ok(session.compact(&ExtractiveSummarizer).map(drop)?))
        })?;
        compare("A compaction", compactions, Target::AtMost(3.0));
        report.measure(
            &format!("Bytes with {name}, at ten times the age"),
            bytes[1] / bytes[0],
            Target::AtMost(12.0),
            "",
        );
    }
    Ok(())
}

fn converse(session: &Session, residue: Residue) -> Result {
    let turn = session.info()?.last_seq.0 as usize / 2;
    let events =
        [Event::text("user", "And the next one?"), residue(Event::text("agent", "Done."), turn)];
    Ok(session
        .append(Vec::from(events.map(|event| event.invocation(format!("turn-{turn}")))))
        .map(drop)?)
}
