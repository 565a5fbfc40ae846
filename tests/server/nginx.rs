//! A client and a server with a real nginx between them.

use std::net::{SocketAddr, TcpListener, TcpStream};
use std::process::{Child, Command};
use std::time::Duration;

use longlog::{Error, Event, Seq, Update};
use tempfile::TempDir;

use crate::support::{KEY, Served, eventually, free_port, open};

struct Nginx {
    child: Child,
    url: String,
    _directory: TempDir,
}

impl Nginx {
    fn before(server: SocketAddr, settings: &str) -> Self {
        let directory = tempfile::tempdir().unwrap();
        let address = TcpListener::bind(free_port()).unwrap().local_addr().unwrap();
        let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
            .map(|module| format!("{module}_temp_path {module};"))
            .concat();
        let config = format!(
            "daemon off; master_process off; pid pid; events {{}}
             http {{ access_log off; {temporary} server {{
                 listen {address} http2; {settings} location / {{ grpc_pass grpc://{server}; }}
             }} }}"
        );
        std::fs::write(directory.path().join("nginx.conf"), config).unwrap();
        let start = |program| {
            let mut command = Command::new(program);
            command.args(["-e", "log", "-c", "nginx.conf", "-p"]).arg(directory.path()).spawn()
        };
        let child = start("nginx").or_else(|_| start("/usr/sbin/nginx"));
        let mut child = child.expect("`scripts/setup.sh nginx` installs it");
        eventually(|| {
            assert_eq!(child.try_wait().unwrap(), None);
            TcpStream::connect(address).is_ok()
        });
        Self { child, url: format!("http://{address}"), _directory: directory }
    }
}

impl Drop for Nginx {
    fn drop(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }
}

#[test]
fn one_client_has_more_streams_than_nginx_allows_a_connection() {
    let served = Served::new();
    let nginx = Nginx::before(served.server.address(), "");
    let session = open(&nginx.url, |_| {}).unwrap().session_or_create(KEY).unwrap();
    let client = std::thread::spawn(move || {
        let subscriptions = Vec::from_iter((0..140).map(|_| session.subscribe(Seq(1)).unwrap()));
        session.append(Event::default()).unwrap();
        for mut updates in subscriptions {
            assert!(updates.any(|update| matches!(update.unwrap(), Update::Event(_))));
        }
    });
    eventually(|| client.is_finished());
    client.join().unwrap();
}

#[test]
fn what_nginx_answers_itself_is_explained() {
    let served = Served::new();
    let nginx = Nginx::before(served.server.address(), "location ~ /Vacuum$ { deny all; }");
    let client = open(&nginx.url, |options| options.retry_for = Duration::ZERO).unwrap();
    let session = client.session_or_create(KEY).unwrap();

    let refused = session.append(Event::new("image/png", vec![0; 4 << 20])).unwrap_err();
    assert!(
        matches!(&refused, Error::Invalid { reason } if reason.contains("HTTP 413") && reason.contains("client_max_body_size")),
        "{refused}"
    );
    assert_eq!(session.append(Event::default()).unwrap().last_seq, Seq(1));
    assert!(matches!(client.vacuum(), Err(Error::Denied { .. })));

    served.server.stop();
    let down = open(&nginx.url, |_| {}).unwrap_err().to_string();
    assert!(down.ends_with("a proxy answered HTTP 502 Bad Gateway"), "{down}");
}

#[test]
fn the_largest_error_passes_an_nginx_that_is_set_up_as_documented() {
    let served = Served::new();
    let nginx = Nginx::before(served.server.address(), "grpc_buffer_size 16k;");
    let client = open(&nginx.url, |options| options.retry_for = Duration::ZERO).unwrap();
    for characters in [256, 5000] {
        let name = "\u{1f600}".repeat(characters);
        let error = client.session((&name, &name, &name)).unwrap_err();
        assert!(matches!(error, Error::SessionNotFound { .. }), "{error}");
    }
}
