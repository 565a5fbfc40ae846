//! `rewind` and `fork`.

use longlog::{Point, Read, Seq};
use serde_json::json;

use super::Shell;
use super::arguments::SessionName;
use crate::cli::Result;
use crate::cli::view::json::session;
use crate::cli::view::text::{count, escape, span};

#[derive(clap::Args)]
#[group(id = "point", multiple = false)]
struct Before {
    /// Cut before the event at this position
    #[arg(long, value_name = "SEQ")]
    before: Option<u64>,
    /// Cut before the event with this id
    #[arg(long, value_name = "ID")]
    before_event: Option<String>,
    /// Cut before the first event of this invocation
    #[arg(long, value_name = "ID")]
    before_invocation: Option<String>,
}

impl Before {
    fn point(self) -> Option<Point> {
        let seq = self.before.map(|seq| Point::Seq(Seq(seq)));
        seq.or(self.before_event.map(Point::Event))
            .or(self.before_invocation.map(Point::Invocation))
    }
}

#[derive(clap::Args)]
#[command(mut_group("point", |group| group.required(true)))]
pub struct Rewind {
    #[command(flatten)]
    name: SessionName,
    #[command(flatten)]
    before: Before,
}

impl Rewind {
    pub fn run(self, shell: &mut Shell) -> Result {
        let session = shell.session(&self.name)?;
        let marker = session.rewind(self.before.point().expect("clap requires a point"))?;
        let page = session.read(&Read::from_seq(marker.seq).limit(1))?;
        let first = page.events.first().and_then(|event| event.rewinds_to).unwrap_or(marker.seq);
        let undone = span(first, Seq(marker.seq.0 - 1));
        shell.say(
            &json!({"id": marker.id, "seq": marker.seq, "rewinds_to": first}),
            format!(
                "Undid {undone} of {}. The log keeps a marker at {}.",
                escape(session.key()),
                marker.seq
            ),
        )
    }
}

#[derive(clap::Args)]
pub struct Fork {
    #[command(flatten)]
    name: SessionName,
    /// The new session's id [default: a UUID]
    new_session: Option<String>,
    #[command(flatten)]
    before: Before,
}

impl Fork {
    pub fn run(self, shell: &mut Shell) -> Result {
        let parent = shell.session(&self.name)?;
        let child =
            parent.fork(&self.new_session.unwrap_or_default(), self.before.point())?.info()?;
        let events = count(child.last_seq.0, "event");
        shell.say(&session(&child), format!("Made {}, with {events}.", escape(&child.key)))
    }
}
