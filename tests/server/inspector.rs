//! The inspector over HTTP: who is let in, and that stored text stays text.

use std::collections::BTreeSet;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::Arc;

use longlog::server::{Access, Apps, Config, Server, Tls, Token};
use longlog::{
    Append, Call, Edit, Event, ExtractiveSummarizer, Json, NewSession, Options, Step, Store,
};

use crate::support::{KEY, Served, TestClock, converse, eventually, free_port, open};

const SESSION: &str = "app=shop&user=ada&id=first";
const SECRET: &str = "shop-0123456789abcdef";

struct Answer {
    status: u16,
    head: String,
    body: String,
}

impl Answer {
    fn read(mut connection: impl Read) -> Self {
        let mut bytes = Vec::new();
        connection.read_to_end(&mut bytes).unwrap();
        let text = String::from_utf8_lossy(&bytes);
        let (head, body) = text.split_once("\r\n\r\n").unwrap();
        Self { status: head[9..12].parse().unwrap(), head: head.into(), body: body.into() }
    }

    fn header(&self, name: &str) -> &str {
        let value = self.head.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "));
        value.unwrap_or_default()
    }

    /// What stands between the first `start` and the next `end`, as a browser reads it.
    fn between(&self, start: &str, end: &str) -> String {
        let found = self.body.split_once(start).unwrap().1.split_once(end).unwrap().0;
        found
            .replace("&lt;", "<")
            .replace("&gt;", ">")
            .replace("&quot;", "\"")
            .replace("&amp;", "&")
    }
}

/// `start` is a method and a path. The host is the server's, unless a header names another.
fn request(served: &Served, start: &str, headers: &[&str], body: &str) -> String {
    let own = format!("host: {}", served.server.address());
    let host = (!headers.iter().any(|header| header.starts_with("host:"))).then_some(&*own);
    let headers =
        String::from_iter(headers.iter().copied().chain(host).map(|it| format!("{it}\r\n")));
    format!(
        "{start} HTTP/1.1\r\n{headers}connection: close\r\ncontent-length: {}\r\n\r\n{body}",
        body.len()
    )
}

fn send(served: &Served, start: &str, headers: &[&str], body: &str) -> TcpStream {
    let mut connection = TcpStream::connect(served.server.address()).unwrap();
    connection.write_all(request(served, start, headers, body).as_bytes()).unwrap();
    connection
}

fn get(served: &Served, path: &str, headers: &[&str]) -> Answer {
    Answer::read(send(served, &format!("GET {path}"), headers, ""))
}

fn inspected(settings: impl FnOnce(&mut Options, &mut Config)) -> Served {
    Served::with(|options, config| {
        config.ui = true;
        settings(options, config);
    })
}

fn token(secret: &str) -> Token {
    Token::new("shop's", secret, Apps::named(["shop"]), Access::Write).unwrap()
}

/// An address of each kind that is about one session, which [`fill`] has filled.
fn views_of(session: &str) -> Vec<String> {
    let views = [
        ("", ""),
        ("", "&at=1"),
        ("", "&at=1&view=text&q=needle"),
        ("", "&at=1&view=state"),
        ("", "&at=1&view=json"),
        ("", "&at=1&view=commands"),
        ("/chart", "&from=1&to=40"),
        ("/invocation", "&invocation=run"),
        ("/event", "&seq=1"),
        ("/file", "&seq=2&part=0"),
        ("/changes", "&seen=nothing"),
    ];
    let views = views.map(|(path, rest)| format!("/session{path}?{session}{rest}"));
    views.into_iter().chain([format!("/search?{session}&q=needle")]).collect()
}

/// Puts a text in every place that takes one.
fn fill(store: &Store, key: (&str, &str, &str), text: &str) {
    let details = Edit::default().title(text).label(text, text);
    let session = store.create_session(key, NewSession::default().details(details)).unwrap();
    let (lease, value) = (session.begin("run").unwrap(), Json::from(text));
    let said = Event::text(text, &format!("needle {text}")).set(text, text);
    let append = Append::under(&lease)
        .event(said.call(Call::new(text, text)))
        .event(Event::new(text, text.to_owned()))
        .step(Step::CallStarted { call: text.into(), tool: text.into(), arguments: value })
        .step(Step::Paused { reason: text.into() });
    session.append(append).unwrap();
    session.append(Event::text("tool", text).result(text).invocation(text)).unwrap();
    converse(&session, 0..8);
    session.compact(&ExtractiveSummarizer).unwrap();
}

#[test]
fn stored_text_never_becomes_markup() {
    let (served, hostile) = (inspected(|it, _| it.keep_history = true), r#""'><zz onload=1>"#);
    fill(&served.store, (hostile, hostile, hostile), hostile);
    let name = "%22'%3E%3Czz+onload%3D1%3E";
    let mut paths = views_of(&format!("app={name}&user={name}&id={name}"));
    paths.extend(["/".into(), "/unfinished".into(), "/?q=needle".into(), format!("/?q={name}")]);
    for path in paths {
        let answer = get(&served, &path, &[]);
        assert_eq!(answer.status, 200, "{path}: {}", answer.body);
        let policy = answer.header("content-security-policy");
        assert!(policy.starts_with("default-src 'none'") && !policy.contains("unsafe"), "{path}");
        assert_eq!(answer.header("x-content-type-options"), "nosniff");
        if answer.header("content-type").starts_with("text/html") {
            assert!(answer.body.contains("&lt;zz") && !answer.body.contains("<zz"), "{path}");
        }
    }
    let missing = get(&served, &format!("/session?app={name}&user=&id="), &[]);
    assert!(missing.status == 404 && missing.body.contains("&lt;zz"));
}

#[test]
fn only_a_plain_image_is_served_as_what_it_claims_to_be() {
    let served = inspected(|_, _| {});
    let session = served.store.session_or_create(KEY).unwrap();
    let files = [
        ("image/png", "image/png", ""),
        ("image/svg+xml", "application/octet-stream", "attachment"),
        ("application/xhtml+xml", "application/octet-stream", "attachment"),
    ];
    for (stored, sent, disposition) in files {
        let seq = session.append(Event::new(stored, "<script/>")).unwrap().last_seq;
        let file = get(&served, &format!("/session/file?{SESSION}&seq={seq}&part=0"), &[]);
        let got = (file.header("content-type"), file.header("content-disposition"), &*file.body);
        assert_eq!(got, (sent, disposition, "<script/>"));
    }
}

#[test]
fn a_shell_reads_an_offered_command_as_the_very_names() {
    let served = inspected(|_, _| {});
    let key = ("--yes", "$(echo no) 'a\" `b` !c; *", "line\n\u{1b}[2J\u{202e}é");
    served.store.session_or_create(key).unwrap();
    let link = get(&served, "/", &[]).between("data-stop href=\"", "\"");
    let line =
        get(&served, &format!("{link}&view=commands"), &[]).between("<code>longlog ", "</code>");
    assert!(!line.contains(['\n', '\u{1b}', '\u{202e}']), "{line:?}");

    let mut shell = std::process::Command::new("bash");
    let words = shell.args(["-c", &format!("printf '%s\\0' {line}")]).output().unwrap().stdout;
    let due = ["fork", "--store", &served.server.url(), "--", key.0, key.1, key.2, ""];
    assert_eq!(String::from_utf8(words).unwrap(), due.join("\0"));
}

#[test]
fn a_mistyped_address_is_explained() {
    let served = inspected(|_, _| {});
    fill(&served.store, KEY, "words");
    let huge = u64::MAX;
    let answers = [
        ("/nowhere".to_owned(), 404),
        ("/session".to_owned(), 400),
        ("/?label=bare".to_owned(), 400),
        ("/unfinished?skip=-1".to_owned(), 400),
        (format!("/unfinished?skip={huge}"), 200),
        (format!("/search?q=a&skip={huge}&from={huge}&to=0"), 200),
        (format!("/search?q=a&since={}", i64::MAX), 400),
        (format!("/session?{SESSION}&at=1&view=text&offset={huge}"), 200),
        (format!("/session?{SESSION}&from=9&to=1"), 200),
        (format!("/session?{SESSION}&from=0&to={huge}"), 200),
        (format!("/?skip={huge}"), 200),
        (format!("/session?{SESSION}&at=0"), 400),
        (format!("/session?{SESSION}&at=%FF"), 400),
        (format!("/session?{SESSION}&from={huge}"), 200),
        (format!("/session?{SESSION}&to=0"), 200),
        (format!("/session/chart?{SESSION}&from={huge}&to={huge}"), 200),
        (format!("/session/chart?{SESSION}&from=0&to=0"), 200),
        (format!("/session/event?{SESSION}&seq={huge}"), 404),
        (format!("/session/file?{SESSION}&seq=1&part=9"), 400),
        (format!("/session/invocation?{SESSION}&invocation=none"), 404),
    ];
    for (path, status) in answers {
        let answer = get(&served, &path, &[]);
        assert!(
            answer.status == status && answer.body.contains("<main"),
            "{path}: {}",
            answer.head
        );
    }
}

#[test]
fn other_sites_are_refused() {
    let served = inspected(|_, _| {});
    let own = format!("origin: {}", served.server.url());
    let requests: [(&[&str], u16); 10] = [
        (&[], 200),
        (&[&own], 200),
        (&["host: localhost:8000"], 200),
        (&["host: [::1]"], 200),
        (&["sec-fetch-site: cross-site", "sec-fetch-dest: document"], 200),
        (&["host: other.example"], 403),
        (&["host: 127.0.0.1.other.example", "origin: http://127.0.0.1.other.example"], 403),
        (&["origin: http://127.0.0.1:1"], 403),
        (&["origin: null"], 403),
        (&["sec-fetch-site: same-site", "sec-fetch-dest: image"], 403),
    ];
    for (headers, status) in requests {
        assert_eq!(get(&served, "/", headers).status, status, "{headers:?}");
    }
}

#[test]
fn what_a_browser_can_send_reaches_no_call() {
    for (has_ui, status) in [(true, 405), (false, 404)] {
        let served = Served::with(|_, config| config.ui = has_ui);
        let (start, headers) =
            ("POST /longlog.api.v1.Longlog/Vacuum", ["content-type: application/grpc"]);
        assert_eq!(Answer::read(send(&served, start, &headers, "\0\0\0\0\0")).status, status);
        assert_eq!(get(&served, "/", &[]).body.contains("--ui"), !has_ui);
        served.client().session_or_create(KEY).unwrap();
    }
}

#[test]
fn beyond_loopback_it_needs_tokens() {
    // Only the settings are checked here: nothing listens.
    let mut config = Config::default();
    (config.listen, config.allow_anonymous, config.ui) = ("0.0.0.0:0".parse().unwrap(), true, true);
    assert!(config.check().unwrap_err().to_string().contains("loopback only"));
    config.tokens.push(token(SECRET));
    config.check().unwrap();
}

#[test]
fn a_token_sees_only_its_apps() {
    let served = inspected(|_, config| config.tokens.push(token(SECRET)));
    fill(&served.store, KEY, "ours");
    fill(&served.store, ("bank", "ada", "first"), "theirs");
    let bearer = format!("authorization: Bearer {SECRET}");
    for path in views_of(SESSION) {
        assert_eq!(get(&served, &path, &[]).status, 401, "{path}");
        assert_eq!(get(&served, &path, &[&bearer]).status, 200, "{path}");
        assert_eq!(get(&served, &path.replace("shop", "bank"), &[&bearer]).status, 403, "{path}");
    }
    for path in ["/", "/unfinished", "/?q=needle", "/?user=ada"] {
        let page = get(&served, path, &[&bearer]).body;
        assert!(
            page.contains("ours") && !page.contains("theirs") && !page.contains("bank"),
            "{path}"
        );
    }
    for path in ["/?app=bank", "/?app=bank&user=ada&q=needle"] {
        assert_eq!(get(&served, path, &[&bearer]).status, 403, "{path}");
    }
}

#[test]
fn signing_in_gives_a_pass_that_opens_only_pages_and_ends_with_its_token() {
    let served = inspected(|_, config| config.tokens.push(token(SECRET)));
    let sign_in = |form: &str| Answer::read(send(&served, "POST /sign-in", &[], form));
    let wrong = sign_in("token=wrong");
    assert_eq!((wrong.status, wrong.header("set-cookie")), (401, ""));
    for next in
        ["//other.example", "/%5Cother.example", "/%09/other.example", "https://other.example"]
    {
        assert_eq!(sign_in(&format!("token={SECRET}&next={next}")).header("location"), "/");
    }

    let right = sign_in(&format!("token={SECRET}&next=/unfinished"));
    assert_eq!(right.header("location"), "/unfinished");
    let (cookie, terms) = right.header("set-cookie").split_once(';').unwrap();
    assert!(terms.contains("HttpOnly") && !cookie.contains(SECRET));
    let pass = cookie.split_once('=').unwrap().1;
    open(&served.server.url(), |options| options.token = Some(pass.into())).unwrap_err();

    let cookie = format!("cookie: other=1; {cookie}");
    assert_eq!(get(&served, "/", &[&cookie, "host: longlog.example:1"]).status, 401);
    assert_eq!(get(&served, "/", &[&cookie]).status, 200);
    served.server.set_tokens(vec![token("another-0123456789")]).unwrap();
    assert_eq!(get(&served, "/", &[&cookie]).status, 401);
}

#[test]
fn a_users_token_opens_only_that_users_pages() {
    let served =
        Served::with(|_, config| (config.ui, config.tokens) = (true, vec![crate::users::signer()]));
    for (user, id) in [("ada", "first"), ("bob", "private")] {
        let session = served.store.session_or_create(("shop", user, id)).unwrap();
        session.begin("run").unwrap();
        let said = Event::text("user", "walrus");
        session.append(if user == "bob" { said.set("app:key", "private") } else { said }).unwrap();
    }
    let form = format!("token={}", crate::users::jwt(serde_json::json!({})));
    let signed_in = Answer::read(send(&served, "POST /sign-in", &[], &form));
    let cookie = format!("cookie: {}", signed_in.header("set-cookie").split_once(';').unwrap().0);
    for path in ["/", "/?q=walrus", "/unfinished", &format!("/session?{SESSION}")] {
        let page = get(&served, path, &[&cookie]);
        assert!(
            page.body.contains("first") && !page.body.contains("private"),
            "{path}: {}",
            page.body
        );
    }
    for path in ["/?app=shop&user=bob", "/session?app=shop&user=bob&id=private"] {
        assert_eq!(get(&served, path, &[&cookie]).status, 403);
    }
}

#[test]
fn a_waiting_page_is_a_subscription_until_a_change_or_its_leaving() {
    let served = inspected(|_, config| config.subscriptions_max = 1);
    let session = served.store.session_or_create(KEY).unwrap();
    let changes =
        get(&served, &format!("/session?{SESSION}"), &[]).between("data-changes=\"", "\"");
    let wait = || {
        let waiting = send(&served, &format!("GET {changes}"), &[], "");
        eventually(|| served.metric("subscriptions") == 1);
        waiting
    };
    let leaving = wait();
    assert_eq!(get(&served, &changes, &[]).status, 503);
    drop(leaving);
    eventually(|| served.metric("subscriptions") == 0);

    let waiting = wait();
    session.append(Event::text("user", "news")).unwrap();
    assert_eq!(Answer::read(waiting).status, 200);
}

#[test]
fn a_page_counts_as_a_call() {
    let clock = TestClock::new();
    let served = inspected(|options, config| {
        options.clock = Some(clock.clone());
        config.calls_max = 1;
    });
    let client = served.client();
    let call = clock.hold(move || client.session_or_create(KEY).map(drop));
    let refused = get(&served, "/nowhere", &[]);
    clock.release();
    assert!(refused.status == 503 && refused.body.contains("limit of 1 calls"), "{}", refused.body);
    call.join().unwrap().unwrap();
}

#[test]
fn under_tls_a_browser_may_speak_http_1() {
    let own = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
    let pem = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&pem, own.cert.pem() + &own.signing_key.serialize_pem()).unwrap();
    let served = inspected(|_, config| {
        (config.tls, config.tokens) = (Some(Tls::new(pem.path(), pem.path())), vec![token(SECRET)]);
    });
    let mut roots = rustls::RootCertStore::empty();
    roots.add(own.cert.der().clone()).unwrap();
    #[allow(deprecated, reason = "it is the provider that the server has")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let builder =
        rustls::ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let mut config = builder.unwrap().with_root_certificates(roots).with_no_client_auth();
    config.alpn_protocols = vec![b"http/1.1".to_vec()];

    let client = rustls::ClientConnection::new(Arc::new(config), "localhost".try_into().unwrap());
    let socket = TcpStream::connect(served.server.address()).unwrap();
    let mut stream = rustls::StreamOwned::new(client.unwrap(), socket);
    let sign_in = request(&served, "POST /sign-in", &[], &format!("token={SECRET}"));
    stream.write_all(sign_in.as_bytes()).unwrap();
    assert!(Answer::read(stream).header("set-cookie").ends_with("; Secure"));
}

#[test]
fn a_servers_url_gives_the_same_pages_with_all_apps_newest_first() {
    let clock = TestClock::new();
    let near = inspected(|options, _| {
        options.clock = Some(clock.clone());
        options.keep_history = true;
    });
    fill(&near.store, KEY, "words");
    for (app, id) in [("mail", "second"), ("shop", "third"), ("bank", "fourth"), ("mail", "fifth")]
    {
        clock.advance(std::time::Duration::from_secs(5));
        near.store.session_or_create((app, "ada", id)).unwrap();
    }
    let (store, location) = (near.client(), Some(near.server.url()));
    let far = Served {
        server: Server::inspect(store.clone(), free_port(), false, location).unwrap(),
        store,
    };
    Store::open(far.server.url()).unwrap_err();

    for path in views_of(SESSION).into_iter().chain(["/".into(), "/unfinished".into()]) {
        assert_eq!(get(&far, &path, &[]).body, get(&near, &path, &[]).body, "{path}");
    }
    let list = get(&far, "/", &[]).body;
    let ids = Vec::from_iter(list.split(";id=").skip(1).filter_map(|it| it.split('"').next()));
    assert_eq!(ids, ["fifth", "fourth", "third", "second", "first"]);
}

#[test]
fn a_long_backlog_is_read_only_when_asked_for() {
    let served = inspected(|_, _| {});
    let session = served.store.session_or_create(KEY).unwrap();
    session.begin("run").unwrap();
    let events = (1..=5001).map(|n| Event::text("user", &format!("said {n}.")).set("n", n));
    session.append(Vec::from_iter(events)).unwrap();
    let page = |rest: &str| get(&served, &format!("/session?{SESSION}{rest}"), &[]).body;

    let newest = page("");
    assert!(newest.contains("said 4902.") && !newest.contains("said 4901."));
    for asking in [newest, page("&at=5001"), page("&at=5001&view=state")] {
        assert!(asking.contains("This may take a while") && !asking.contains("said 1."));
    }
    let whole = page("&anyway=true");
    assert!(whole.contains("said 1.") && whole.contains("4,801 more items"));
}

#[test]
fn an_absorbed_summary_stays_over_its_own_events() {
    let served = inspected(|options, _| {
        (options.keep_history, options.compaction.max_summaries) = (true, 2);
    });
    let session = served.store.session_or_create(KEY).unwrap();
    for turns in [0..8, 8..16, 16..24] {
        converse(&session, turns);
        session.compact(&ExtractiveSummarizer).unwrap();
    }
    let chapters = |rest: &str| {
        let page = get(&served, &format!("/session?{SESSION}{rest}"), &[]);
        let timeline = page.between("id=\"timeline\"", "<aside");
        let outline = |chapter: &str| {
            let range = chapter.split('<').next().unwrap().to_owned();
            (
                range,
                chapter.matches("<li class=\"event").count(),
                chapter.contains("since rolled up"),
            )
        };
        Vec::from_iter(timeline.split("<h2>Summary of events ").skip(1).map(outline))
    };
    let due = |all: &[(&str, usize, bool)]| {
        Vec::from_iter(all.iter().map(|it| (it.0.to_owned(), it.1, it.2)))
    };
    // The last also has the 20 events that follow it.
    assert_eq!(chapters(""), due(&[("1–12", 12, true), ("13–44", 32, true), ("1–76", 52, false)]));
    assert_eq!(chapters("&to=20"), due(&[("1–12", 12, true), ("13–44", 8, true)]));
    assert_eq!(chapters("&from=77"), []);
}

#[test]
fn the_pages_of_a_long_list_have_each_entry_once() {
    let served = inspected(|_, _| {});
    for n in 0..120 {
        let app = ["shop", "mail"][n % 2];
        let session = served.store.session_or_create((app, "ada", format!("s{n}"))).unwrap();
        session.begin("waiting").unwrap();
    }
    let session = served.store.session_or_create(KEY).unwrap();
    let leases = ["run", "beside"].map(|id| session.begin(id).unwrap());
    for (n, lease) in (0..300).zip(leases.iter().cycle()) {
        let step = Step::AgentFinished { agent: format!("agent-{n}") };
        session.append(Append::under(lease).step(step)).unwrap();
    }
    let invocation = format!("/session/invocation?{SESSION}&invocation=run");
    let lists =
        [("/", "data-stop", 121), ("/unfinished", "data-stop", 122), (&invocation, ">agent-", 150)];
    for (first, entry, count) in lists {
        let (mut next, mut entries) = (Some(first.to_owned()), Vec::new());
        while let Some(page) = next.map(|path| get(&served, &path, &[]).body) {
            entries.extend(
                page.split(entry).skip(1).map(|it| it.split('<').next().unwrap().to_owned()),
            );
            let link = page.split_once("\" data-key=\"]").and_then(|it| it.0.rsplit('"').next());
            next = link.map(|link| link.replace("&amp;", "&"));
        }
        assert_eq!((entries.len(), BTreeSet::from_iter(&entries).len()), (count, count), "{first}");
    }
}

#[test]
fn every_hit_can_be_reached_past_the_end_of_one_search() {
    let served = inspected(|_, _| {});
    // The first session's hits have one time, and the second's have two.
    for (id, count) in [("first", 1100), ("second", 30), ("second", 30)] {
        let session = served.store.session_or_create(("shop", "ada", id)).unwrap();
        let events = (0..count).map(|n| Event::text("user", &format!("needle {n}")));
        session.append(Vec::from_iter(events)).unwrap();
    }
    let (mut due, mut hits) = (vec!["/search?q=needle".to_owned()], BTreeSet::new());
    while let Some(page) = due.pop().map(|path| get(&served, &path, &[]).body) {
        hits.extend(
            page.split("data-stop href=\"")
                .skip(1)
                .map(|it| it.split('"').next().unwrap().to_owned()),
        );
        for end in ["\" data-key=\"]", "\">the earlier events", "\">the later ones"] {
            let link = page.split_once(end).and_then(|it| it.0.rsplit('"').next());
            due.extend(link.map(|link| link.replace("&amp;", "&")));
        }
    }
    assert_eq!(hits.len(), 1160);
}
