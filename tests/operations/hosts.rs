//! The URLs that hosts hand out, their certificates, and choosing among several servers.

use std::net::TcpListener;
use std::process::Command;

use longlog::{Error, Event, Store};

use crate::postgres_server::{Server, shared};
use crate::{SESSION, assert_says};

fn append(url: &str) -> longlog::Result<()> {
    Store::open(url)?.session_or_create(SESSION)?.append(Event::default()).map(drop)
}

#[test]
fn urls_for_other_drivers_open_the_store_or_name_what_is_not_supported() {
    let host = shared().host();
    for url in [
        format!(
            "postgresql+asyncpg://longlog@{host}/postgres?ssl=disable&prepared_statement_cache_size=0"
        ),
        format!("postgresql+psycopg://longlog@/postgres?host={host}&port=5432&gssencmode=disable"),
        format!(
            "postgres://?user=longlog&dbname=postgres&host={host}&keepalives_count=3&pgbouncer=true"
        ),
        format!("postgres://longlog@{host}/postgres?target_session_attrs=primary&sslcompression=0"),
    ] {
        append(&format!("{url}&schema=forms")).unwrap();
    }
    let session =
        Store::open(format!("{}?schema=forms", shared().url())).unwrap().session(SESSION).unwrap();
    assert_eq!(session.info().unwrap().last_seq.0, 4);
    for (name, value) in
        [("gssencmode", "require"), ("sslcrl", "a.crl"), ("service", "db"), ("colour", "red")]
    {
        assert_says(&append(&format!("{}?{name}={value}", shared().url())).unwrap_err(), name);
    }
}

#[test]
fn a_silent_host_is_passed_over_and_not_asked_first_again() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let hosts = format!("{},{}", silent.local_addr().unwrap(), shared().host());
    let store =
        Store::open(format!("postgres://longlog@{hosts}/postgres?schema=silent&connect_timeout=2"))
            .unwrap();
    // It takes a second connection.
    store.session_or_create(SESSION).unwrap().fork("copy", None).unwrap();
    silent.set_nonblocking(true).unwrap();
    assert_eq!(silent.incoming().map_while(Result::ok).count(), 1);
}

#[test]
fn the_kind_of_server_that_is_asked_for_is_the_one_that_is_used() {
    let primary = Server::start();
    append(&primary.url()).unwrap();
    let standby = primary.synchronous_standby();
    let writes = |hosts: &[&Server], target: &str| {
        let hosts = Vec::from_iter(hosts.iter().map(|server| server.host())).join(",");
        let store = Store::open(format!("postgres://longlog@{hosts}/postgres?{target}"))?;
        Ok::<_, Error>(store.session(SESSION)?.append(Event::default()).is_ok())
    };
    for (hosts, target, is_primary) in [
        (&[&standby, &primary][..], "", true),
        (&[&standby, &primary], "target_session_attrs=primary", true),
        (&[&standby, &primary], "target_session_attrs=any", false),
        (&[&primary, &standby], "target_session_attrs=read-only", false),
        (&[&primary, &standby], "target_session_attrs=prefer-standby", false),
        (&[&primary], "target_session_attrs=prefer-standby", true),
    ] {
        assert_eq!(writes(hosts, target), Ok(is_primary), "{target}");
    }
    assert_says(&writes(&[&primary], "target_session_attrs=standby").unwrap_err(), "not a standby");
}

/// An authority, a server and a client, made by the commands of PostgreSQL's manual.
const CERTIFICATES: &str = "
    key='-nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256'
    sign='openssl x509 -req -CA root.crt -CAkey root.key -CAcreateserial'
    openssl req -new -x509 $key -out root.crt -keyout root.key -subj /CN=root
    openssl req -new $key -out server.csr -keyout server.key -subj /CN=localhost
    openssl req -new $key -out ada.csr -keyout ada.key -subj /CN=ada
    $sign -in ada.csr -out ada.crt
    $sign -in server.csr -out plain.crt
    $sign -in server.csr -out named.crt -extfile <(echo subjectAltName=DNS:localhost)
    openssl x509 -in plain.crt -noout -text";

#[test]
fn certificates_are_checked_and_shown_as_the_url_says() {
    let files = tempfile::tempdir().unwrap();
    let made =
        Command::new("bash").args(["-ec", CERTIFICATES]).current_dir(&files).output().unwrap();
    assert!(made.status.success(), "{made:?}");
    let (path, port) = (
        files.path().display(),
        TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port(),
    );
    let server = Server::initialized();
    let install = |name: &str, file: &str| {
        server.install(name, &std::fs::read_to_string(files.path().join(file)).unwrap())
    };
    install("server.crt", "named.crt");
    install("server.key", "server.key");
    install("root.crt", "root.crt");
    server.install(
        "pg_hba.conf",
        "local all all trust\nhostssl all ada all cert\nhostssl all eve all scram-sha-256\n",
    );
    server.up();
    server.sql("CREATE ROLE ada LOGIN SUPERUSER; CREATE ROLE eve LOGIN SUPERUSER PASSWORD 'a:b'");
    server.configure(&format!(
        "listen_addresses = '127.0.0.1'\nport = {port}\nssl = on\nssl_ca_file = 'root.crt'"
    ));
    server.restart();

    let ada = format!("postgres://ada@localhost:{port}/postgres?");
    let shown = format!("{ada}sslcert={path}/ada.crt&sslkey={path}/ada.key");
    append(&format!("{shown}&sslrootcert={path}/root.crt")).unwrap();
    assert_says(&append(&ada).unwrap_err(), "client certificate");
    for mode in ["", "&sslmode=prefer", "&sslmode=require"] {
        assert_says(
            &append(&format!("{shown}&sslrootcert=system{mode}")).unwrap_err(),
            "UnknownIssuer",
        );
    }
    assert_says(
        &append(&format!("{shown}&sslrootcert=system&sslmode=disable")).unwrap_err(),
        "always verifies",
    );

    server.install("passwords", &format!("other:*:*:*:wrong\nlocalhost:{port}:*:eve:a\\:b\n"));
    append(&format!(
        "postgres://eve@localhost:{port}/postgres?passfile={}%2Fdata%2Fpasswords",
        server.host()
    ))
    .unwrap();

    // OpenSSL has made version 3 unasked since its own 3.2.
    if String::from_utf8_lossy(&made.stdout).contains("Version: 1") {
        install("server.crt", "plain.crt");
        server.restart();
        assert_says(&append(&shown).unwrap_err(), "sign it again as version 3");
    }
}
