//! A network that fails on cue, between a client and a server of the test's own.

use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;

use parking_lot::Mutex;

use crate::support::free_port;

pub struct Proxy {
    address: SocketAddr,
    state: Arc<Mutex<State>>,
}

struct State {
    /// `None` drops each new connection.
    server: Option<SocketAddr>,
    /// Says of each reply in turn whether it is lost.
    losses: Box<dyn Iterator<Item = bool> + Send>,
    lost: usize,
    direct_replies: usize,
    delivered_bytes: usize,
    connections: Vec<TcpStream>,
}

impl State {
    fn loses_reply(&mut self) -> bool {
        let is_lost = self.losses.next() == Some(true);
        self.lost += usize::from(is_lost);
        is_lost
    }
}

impl Proxy {
    pub fn to(server: SocketAddr) -> Self {
        let listener = TcpListener::bind(free_port()).unwrap();
        let state = Arc::new(Mutex::new(State {
            server: Some(server),
            losses: Box::new(std::iter::empty()),
            lost: 0,
            direct_replies: 0,
            delivered_bytes: 0,
            connections: Vec::new(),
        }));
        let proxy = Self { address: listener.local_addr().unwrap(), state: Arc::clone(&state) };
        thread::spawn(move || {
            listener.incoming().for_each(|client| drop(connect(client.unwrap(), &state)))
        });
        proxy
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// Breaks the connection as each reply that `pattern` marks begins, once its call is done.
    pub fn lose_replies(&self, pattern: impl IntoIterator<Item = bool, IntoIter: Send + 'static>) {
        self.state.lock().losses = Box::new(pattern.into_iter());
    }

    pub fn lost_replies(&self) -> usize {
        self.state.lock().lost
    }

    pub fn direct_replies(&self) -> usize {
        self.state.lock().direct_replies
    }

    pub fn delivered_bytes(&self) -> usize {
        self.state.lock().delivered_bytes
    }

    /// Breaks every connection, and sends new ones to `server`, or nowhere.
    pub fn switch(&self, server: Option<SocketAddr>) {
        let mut state = self.state.lock();
        state.server = server;
        state
            .connections
            .drain(..)
            .for_each(|connection| drop(connection.shutdown(Shutdown::Both)));
    }
}

fn connect(client: TcpStream, state: &Arc<Mutex<State>>) -> io::Result<()> {
    let mut locked = state.lock();
    let server = TcpStream::connect(locked.server.ok_or(io::ErrorKind::NotConnected)?)?;
    for end in [&client, &server] {
        end.set_nodelay(true)?;
        locked.connections.push(end.try_clone()?);
    }
    let (ends, state) = (Arc::new([client, server]), Arc::clone(state));
    let carry = |ends: Arc<[TcpStream; 2]>,
                 direction: &dyn Fn(&TcpStream, &TcpStream) -> io::Result<u64>| {
        direction(&ends[0], &ends[1]).ok();
        ends.iter().for_each(|end| drop(end.shutdown(Shutdown::Both)));
    };
    let for_requests = Arc::clone(&ends);
    thread::spawn(move || {
        carry(for_requests, &|mut client, mut server| io::copy(&mut client, &mut server))
    });
    thread::spawn(move || carry(ends, &|client, server| carry_replies(server, client, &state)));
    Ok(())
}

/// Copies HTTP/2 frames. A reply begins with the first HEADERS frame of a stream.
fn carry_replies(
    mut server: &TcpStream,
    mut client: &TcpStream,
    state: &Mutex<State>,
) -> io::Result<u64> {
    const HEADERS: u8 = 1;
    let mut newest_stream = 0;
    loop {
        let mut head = [0; 9];
        server.read_exact(&mut head)?;
        if head == *b"HTTP/1.1 " {
            return carry_direct_replies(head.into(), server, client, state);
        }
        let [length @ .., kind, _flags, a, b, c, d] = head;
        let mut frame = head.to_vec();
        frame.resize(9 + u32::from_be_bytes([0, length[0], length[1], length[2]]) as usize, 0);
        server.read_exact(&mut frame[9..])?;

        let (stream, mut state) = (u32::from_be_bytes([a, b, c, d]), state.lock());
        if kind == HEADERS && stream > newest_stream {
            newest_stream = stream;
            if state.loses_reply() {
                return Ok(0);
            }
        }
        state.delivered_bytes += frame.len();
        drop(state);
        client.write_all(&frame)?;
    }
}

/// Copies the answer to an upgrade, of which `start` has been read, and then a reply at a time.
fn carry_direct_replies(
    mut start: Vec<u8>,
    mut server: &TcpStream,
    mut client: &TcpStream,
    state: &Mutex<State>,
) -> io::Result<u64> {
    while !start.ends_with(b"\r\n\r\n") {
        let mut byte = [0];
        server.read_exact(&mut byte)?;
        start.extend(byte);
    }
    client.write_all(&start)?;
    loop {
        let mut prefix = [0; 5];
        server.read_exact(&mut prefix)?;
        let ([_code, length @ ..], mut reply) = (prefix, prefix.to_vec());
        server.take(u32::from_be_bytes(length).into()).read_to_end(&mut reply)?;
        if state.lock().loses_reply() {
            return Ok(0);
        }
        state.lock().direct_replies += 1;
        client.write_all(&reply)?;
    }
}
