//! Keys on the command line, and backups through a pipe.

use std::fs;
use std::process::Stdio;

use crate::support::{Place, Ran, assert_has, windows_forms};

fn with_key(place: &Place, file: &str, arguments: &str) -> Ran {
    Ran::of(place.command(arguments).env("LONGLOG_ENCRYPTION_KEY_FILE", file))
}

#[test]
fn a_store_is_encrypted_given_another_key_exported_and_decrypted() {
    let (place, [old, new]) = (Place::with_turns(3), ["0123456789abcdef", "FEDCBA9876543210"]);
    let [marked, wide] = windows_forms(&format!("{}\n", new.repeat(4)));
    for (name, bytes) in [("old", old.repeat(4).into()), ("new", marked), ("wide", wide)] {
        fs::write(place.path(name), bytes).unwrap();
    }
    place.run("copy secret --key-file old").ok();
    place.run("log a u s --store secret").fails("LONGLOG_ENCRYPTION_KEY");
    with_key(&place, " ", "log a u s").fails("is blank");
    with_key(&place, "old", "change-key new --store secret").ok();
    with_key(&place, "old", "log a u s --store secret").fails("not this store's");
    with_key(&place, "wide", "copy plain --decrypt --store secret").ok();
    assert_eq!(place.lines("log a u s --store plain"), place.lines("log a u s"));

    let lines = with_key(&place, "new", "export a --store secret").ok().stdout;
    fs::write(place.path("lines"), &lines).unwrap();
    with_key(&place, "old", "import lines --store imported").ok();
    with_key(&place, "old", "verify --store imported").ok();
    let plain = place.run("export a").ok().stdout;
    let sorted =
        |text: &str| std::collections::BTreeSet::from_iter(text.lines().map(str::to_owned));
    assert_eq!(sorted(&lines), sorted(&plain));
}

#[test]
fn a_key_that_is_malformed_or_misplaced_is_not_repeated() {
    let (place, digits) = (Place::new(), "0123456789abcdef".repeat(4));
    for (variable, value, cause) in [
        ("LONGLOG_ENCRYPTION_KEY", &digits[1..], "64 hexadecimal digits"),
        ("LONGLOG_ENCRYPTION_KEY_FILE", &digits, "cannot read the key's file"),
    ] {
        let ran = Ran::of(place.command("sessions").env(variable, value)).fails(cause);
        assert!(!ran.stderr.contains("abcdef"), "{}", ran.stderr);
    }
}

#[test]
fn a_backup_is_compressed_and_goes_through_a_pipe() {
    let place = Place::with_turns(100);
    let mut backup = place.command("backup -").stdout(Stdio::piped()).spawn().unwrap();
    let restored =
        Ran::of(place.command("restore - --store piped").stdin(backup.stdout.take().unwrap()));
    assert_has(&restored.ok().stdout, "400 events: nothing is wrong");
    assert!(backup.wait().unwrap().success());

    let bytes = place.one("backup file")["bytes"].as_u64().unwrap() as usize;
    let whole = fs::read(place.path("file")).unwrap();
    assert!(bytes == whole.len() && bytes * 2 < zstd::decode_all(&whole[..]).unwrap().len());
    place.feed("restore - --store short", &whole[..bytes - 9]).fails("cut short");
    place.run("sessions --store short").fails("error");
}
