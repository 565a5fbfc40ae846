//! A stand-in for a model's API, on loopback.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::mpsc::{Receiver, channel};

use serde_json::Value;

/// Gives its answers in turn, and then none. Each is a status line with its headers, and a body.
pub fn endpoint(answers: Vec<(&'static str, Value)>) -> (String, Receiver<(String, Value)>) {
    let (listener, (sender, requests)) = (TcpListener::bind("127.0.0.1:0").unwrap(), channel());
    let url = format!("http://{}/v1/", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for (status, body) in answers {
            let mut stream = BufReader::new(listener.accept().unwrap().0);
            let head = Vec::from_iter(
                stream.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty()),
            );
            let length =
                head.iter().find_map(|line| line.strip_prefix("content-length: ")).unwrap_or("0");
            let request = serde_json::from_reader(stream.by_ref().take(length.parse().unwrap()))
                .unwrap_or_default();
            sender.send((head.join("\n"), request)).ok();
            write!(stream.get_mut(), "HTTP/1.1 {status}\r\nconnection: close\r\n\r\n{body}")
                .unwrap();
        }
        std::mem::forget(listener);
    });
    (url, requests)
}
