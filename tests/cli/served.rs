//! The same commands, given the URL of a `longlog serve` that the test starts.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use crate::support::{Place, assert_has, fixture, parse_lines};

/// A process that is killed when the test ends, however it ends.
struct Background(Child);

impl Background {
    fn start(mut command: Command) -> (Self, impl Iterator<Item = String>) {
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let lines = BufReader::new(child.stdout.take().unwrap()).lines();
        (Self(child), lines.map(Result::unwrap))
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
    }
}

fn serve(place: &Place) -> (Background, String) {
    let (server, mut said) = Background::start(place.command("serve --listen 127.0.0.1:0"));
    let url = said.next().unwrap().split_whitespace().last().unwrap().to_owned();
    (server, format!("--store {url}"))
}

#[test]
fn following_prints_what_another_process_appends() {
    let place = Place::with_turns(1);
    let (_server, store) = serve(&place);
    let (_follower, lines) =
        Background::start(place.command(&format!("log a u s -f -n 1 --json {store}")));
    let mut ids = lines.map(|line| parse_lines(&line)[0]["id"].clone());
    assert_eq!(ids.next().unwrap(), "e1.4");
    for id in ["live", "later"] {
        place.feed(&format!("append a u s {store}"), format!(r#"{{"id":"{id}"}}"#)).ok();
        assert_eq!(ids.next().unwrap(), id);
    }
}

#[test]
fn an_import_goes_through_a_server() {
    let place = Place::new();
    let (server, store) = serve(&place);
    place.feed(&format!("import - {store}"), fixture("rewound.session.json")).ok();
    assert_has(
        &place.run(&format!("resume shop ada rewound {store}")).ok().stdout,
        "paused: approve",
    );
    drop(server);
    assert_eq!(place.one("verify")["sound"], true);
}
