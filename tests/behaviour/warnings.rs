//! Catching what the library logs.

use std::cell::RefCell;
use std::fmt::{Debug, Write};
use std::sync::Once;

use tracing::field::Field;
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Level, Metadata, Subscriber};

thread_local!(static WARNINGS: RefCell<Vec<String>> = RefCell::default());

/// What this thread was warned of while it did something.
pub fn during(action: impl FnOnce() -> longlog::Result<()>) -> longlog::Result<Vec<String>> {
    // One for the process: `tracing` caches, across threads, whether anybody listens.
    static INSTALL: Once = Once::new();
    INSTALL
        .call_once(|| tracing::subscriber::set_global_default(Catcher).expect("it is the first"));
    WARNINGS.take();
    action()?;
    Ok(WARNINGS.take())
}

struct Catcher;

impl Subscriber for Catcher {
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.is_event() && *metadata.level() == Level::WARN
    }

    fn event(&self, event: &Event) {
        let mut line = String::new();
        event.record(&mut |field: &Field, value: &dyn Debug| {
            write!(line, "{field}={value:?} ").expect("a string takes anything");
        });
        WARNINGS.with_borrow_mut(|warnings| warnings.push(line));
    }

    fn new_span(&self, _: &Attributes) -> Id {
        Id::from_u64(1)
    }

    fn record(&self, _: &Id, _: &Record) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}
