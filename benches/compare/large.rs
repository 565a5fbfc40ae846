//! What the screenshots of other sessions cost a small one.

use longlog::{Event, Session};

use crate::report::{Report, Target};
use crate::timing::medians;
use crate::workload::Workload;
use crate::{Result, open_store, scratch};

const SESSIONS: usize = 40;
const SCREENSHOT_BYTES: usize = 3 << 20;

pub fn measure(report: &mut Report) -> Result {
    let directories = [scratch()?, scratch()?];
    let fill = |at: usize, screenshots: usize| -> Result<Vec<Session>> {
        let store = open_store(directories[at].path())?;
        let key = |user: usize| ("bench", user.to_string(), "session");
        for user in 0..SESSIONS {
            let events = Workload::new(user as u64).take(20);
            store.session_or_create(key(user))?.append(Vec::from_iter(events))?;
        }
        for user in SESSIONS..SESSIONS + screenshots {
            let mut picture = vec![0; SCREENSHOT_BYTES];
            fastrand::fill(&mut picture);
            store.session_or_create(key(user))?.append(Event::new("image/png", picture))?;
        }
        store.close()?;
        let store = open_store(directories[at].path())?;
        (0..SESSIONS).map(|user| Ok(store.session(key(user))?)).collect()
    };
    let [alone, beside] = medians(&[fill(0, 0)?, fill(1, SESSIONS)?], 20, |sessions, timings| {
        timings.time(|| sessions.iter().try_for_each(|it| Ok(it.prompt().map(drop)?)))
    })?;
    let name = "A small session's prompt beside sessions with screenshots, against alone";
    let detail = format!("{beside:.2} ms against {alone:.2} ms, for {SESSIONS} of them");
    report.measure(name, beside / alone, Target::AtMost(1.5), detail);
    Ok(())
}
