//! Real PostgreSQL servers that last no longer than the test binary, however it ends.

#![allow(dead_code, reason = "each test binary uses its own part")]
#![allow(clippy::unwrap_used, reason = "a failure here fails the test")]

use std::fs;
use std::io::Write;
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};

/// The URL of a new, empty store on a server that the binary's tests share.
pub fn store_url() -> String {
    shared().store_url()
}

/// The server behind [`store_url`]. It must not be stopped.
pub fn shared() -> &'static Server {
    static SHARED: LazyLock<Server> = LazyLock::new(Server::start);
    &SHARED
}

/// A server on a Unix socket, in a temporary directory.
pub struct Server {
    directory: PathBuf,
    /// Stops the server and removes the directory once its standard input closes.
    janitor: Child,
}

impl Server {
    pub fn start() -> Self {
        let server = Self::initialized();
        server.up();
        server
    }

    /// A server that is not running yet.
    pub fn initialized() -> Self {
        let server = Self::without_data();
        run(server.command("initdb").args([
            "-U",
            "longlog",
            "-A",
            "trust",
            "-E",
            "UTF8",
            "--no-locale",
            "--no-sync",
        ]));
        server.configure("listen_addresses = ''\nmax_connections = 300\nshared_buffers = 32MB");
        server.claim_socket();
        server
    }

    fn without_data() -> Self {
        // A socket's path is limited to about 100 bytes, which TMPDIR may use up.
        let directory = tempfile::Builder::new()
            .prefix("longlog-pg-")
            .permissions(fs::Permissions::from_mode(0o700))
            .tempdir_in("/tmp")
            .unwrap()
            .keep();
        give_to_server(&directory);
        let mut janitor = as_server(Path::new("sh"), &directory);
        janitor
            .args(["-c", r#"read _; "$0" stop -m immediate; rm -rf "$1""#])
            .arg(program("pg_ctl"))
            .arg(&directory);
        // In a group of its own, it outlives a Ctrl-C.
        janitor.process_group(0).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        Self { janitor: janitor.spawn().unwrap(), directory }
    }

    /// Starts a standby, which every later commit of this server waits for.
    pub fn synchronous_standby(&self) -> Self {
        let standby = Self::without_data();
        let mut copy = standby.command("pg_basebackup");
        run(copy.args(["-R", "-c", "fast", "--no-sync", "-D", "data", "-d", &self.url()]));
        standby.claim_socket();
        standby.up();
        self.configure("synchronous_standby_names = '*'");
        self.restart();
        // A commit returns only once the standby has caught up.
        self.sql("CREATE TABLE standby_is_there ()");
        standby
    }

    /// Adds lines to `postgresql.conf`, for the next start.
    pub fn configure(&self, lines: &str) {
        let mut file = fs::File::options()
            .append(true)
            .open(self.directory.join("data/postgresql.conf"))
            .unwrap();
        writeln!(file, "{lines}").unwrap();
    }

    /// Writes a file in the data directory that only the server can read.
    pub fn install(&self, name: &str, content: &str) {
        let path = self.directory.join("data").join(name);
        fs::write(&path, content).unwrap();
        fs::set_permissions(&path, fs::Permissions::from_mode(0o600)).unwrap();
        give_to_server(&path);
    }

    fn claim_socket(&self) {
        self.configure(&format!("unix_socket_directories = '{}'", self.directory.display()));
    }

    pub fn up(&self) {
        let output = self
            .command("pg_ctl")
            .args(["start", "-w", "-t", "300", "-l", "log"])
            .output()
            .unwrap();
        assert!(output.status.success(), "PostgreSQL did not start: {}", self.log());
    }

    /// Stops it without a checkpoint or a word to its clients' transactions, as a crash would.
    pub fn crash(&self) {
        run(self.command("pg_ctl").args(["stop", "-w", "-t", "300", "-m", "immediate"]));
    }

    pub fn restart(&self) {
        self.crash();
        self.up();
    }

    pub fn promote(&self) {
        run(self.command("pg_ctl").args(["promote", "-w", "-t", "300"]));
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.directory.join("log")).unwrap_or_default()
    }

    /// The socket's directory, as a URL's host.
    pub fn host(&self) -> String {
        self.directory.display().to_string().replace('/', "%2F")
    }

    /// The database, as its superuser.
    pub fn url(&self) -> String {
        format!("postgres://longlog@{}/postgres", self.host())
    }

    /// The URL of a new, empty store. It ends with `?schema=NAME`.
    pub fn store_url(&self) -> String {
        static STORES: AtomicUsize = AtomicUsize::new(0);
        format!("{}?schema=store_{}", self.url(), STORES.fetch_add(1, Ordering::Relaxed))
    }

    /// Runs a script, and returns its rows as lines.
    pub fn sql(&self, script: &str) -> String {
        self.sql_through(&self.url(), script)
    }

    /// As [`Server::sql`], by way of another address, such as a pooler's.
    pub fn sql_through(&self, url: &str, script: &str) -> String {
        run(self.command("psql").args(["-XqAt", "-v", "ON_ERROR_STOP=1", "-d", url, "-c", script]))
    }

    /// As [`Server::sql`], on the tables of one of [`Server::store_url`]'s stores.
    pub fn sql_in(&self, store_url: &str, script: &str) -> String {
        let (_, schema) = store_url.rsplit_once("schema=").unwrap();
        self.sql(&format!("SET search_path = {schema}; {script}"))
    }

    fn command(&self, name: &str) -> Command {
        as_server(&program(name), &self.directory)
    }
}

/// PgBouncer in transaction mode, in front of a server.
pub struct Pooler {
    pub url: String,
    janitor: Child,
}

impl Server {
    /// All its clients share so many connections to this server.
    pub fn pooler(&self, connections: usize) -> Pooler {
        let home = self.directory.display();
        let settings = format!(
            "[databases]\npostgres = host={home} user=longlog\n[pgbouncer]\nlisten_addr =\n\
             listen_port = 6432\nunix_socket_dir = {home}\nauth_type = any\npool_mode = transaction\n\
             default_pool_size = {connections}\nlogfile = pooler.log\n"
        );
        self.install("pooler.ini", &settings);
        let mut janitor = as_server(Path::new("sh"), &self.directory);
        janitor.env("PATH", "/usr/sbin:/usr/bin:/usr/local/bin:/bin");
        janitor.args(["-c", "command -v pgbouncer >/dev/null || exit; pgbouncer -q data/pooler.ini & read _; kill -QUIT $!; kill $!"]);
        let mut janitor = janitor.stdin(Stdio::piped()).spawn().unwrap();
        while UnixStream::connect(self.directory.join(".s.PGSQL.6432")).is_err() {
            assert!(janitor.try_wait().unwrap().is_none(), "this test needs PgBouncer");
            std::thread::sleep(std::time::Duration::from_millis(10));
        }
        Pooler { url: format!("postgres://longlog@{}:6432/postgres", self.host()), janitor }
    }
}

impl Drop for Pooler {
    fn drop(&mut self) {
        self.janitor.wait().ok();
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // Waiting closes its input.
        self.janitor.wait().ok();
    }
}

/// PostgreSQL refuses to run as root, so root lends it the user and group of `nobody`.
static UNPRIVILEGED: LazyLock<Option<(u32, u32)>> = LazyLock::new(|| {
    let id = |arguments: &[&str]| run(Command::new("id").args(arguments)).parse().unwrap();
    (id(&["-u"]) == 0).then(|| (id(&["-u", "nobody"]), id(&["-g", "nobody"])))
});

fn give_to_server(path: &Path) {
    if let Some((user, group)) = *UNPRIVILEGED {
        chown(path, Some(user), Some(group)).unwrap();
    }
}

/// The caller's `PG…` variables are left out: they could point at a server that matters.
fn as_server(program: &Path, directory: &Path) -> Command {
    let mut command = Command::new(program);
    command.env_clear().env("PATH", "/usr/bin:/bin").env("LC_ALL", "C");
    command.env("PGDATA", directory.join("data")).current_dir(directory);
    if let Some((user, group)) = *UNPRIVILEGED {
        command.uid(user).gid(group);
    }
    command
}

/// From beside the first `initdb` on `PATH`, or else from Debian's newest server.
fn program(name: &str) -> PathBuf {
    static INITDB: LazyLock<PathBuf> = LazyLock::new(|| {
        let versions = fs::read_dir("/usr/lib/postgresql").into_iter().flatten();
        let mut debian =
            Vec::from_iter(versions.map(|version| version.unwrap().path().join("bin")));
        debian.sort();
        std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default())
            .chain(debian.into_iter().rev())
            .find_map(|directory| directory.join("initdb").canonicalize().ok())
            .expect("these tests need PostgreSQL: install it, or put its initdb on PATH")
    });
    INITDB.with_file_name(name)
}

fn run(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}
