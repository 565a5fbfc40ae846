//! Large events and long logs cross the wire, and what is too large is refused in plain words.

use longlog::{Event, Read};

use crate::support::{KEY, Served};

#[test]
fn an_event_of_20_mib_comes_back_byte_for_byte() {
    let served = Served::new();
    let session = served.client().session_or_create(KEY).unwrap();
    let payload: Vec<u8> = (0..20 << 20).map(|at: u32| (at % 251) as u8).collect();
    session.append(Event::new("image/png", payload.clone())).unwrap();

    assert!(session.read(&Read::all()).unwrap().events[0].payload == payload);
    assert!(session.context().unwrap().events[0].payload == payload);
    let update = session.subscribe(None).unwrap().next().unwrap().unwrap();
    assert!(matches!(update, longlog::Update::Event(event) if event.payload == payload));
    assert_eq!(served.store.session(KEY).unwrap().info().unwrap().payload_bytes, 20 << 20);
}
