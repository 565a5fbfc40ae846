//! Options, and the environment variables that set them.

use longlog::{Error, Options, Result, Store};

use crate::fixtures::*;
use crate::warnings;

fn read(variables: &[(&str, &str)]) -> Result<Options> {
    Options::from_variables(|name| Some(variables.iter().find(|each| each.0 == name)?.1.to_owned()))
}

fn counts(options: &Options) -> [usize; 6] {
    let policy = &options.compaction;
    [
        policy.compaction_interval,
        policy.overlap_size,
        policy.event_retention_size,
        policy.max_summaries,
        options.context_filter_keep,
        options.memory_budget_bytes >> 20,
    ]
}

fn optional(options: &Options) -> (Option<u64>, Option<u64>, Option<f64>) {
    (options.compaction.token_threshold, options.meter.default_window, options.meter.warn_percent)
}

#[test]
fn unset_and_empty_variables_give_the_defaults() -> Result<()> {
    for value in [None, Some(""), Some(" ")] {
        let options = Options::from_variables(|name| {
            value.filter(|_| !name.contains("ENCRYPTION")).map(str::to_owned)
        })?;
        assert_eq!(
            (counts(&options), optional(&options)),
            ([8, 2, 20, 8, 10, 256], (None, None, None))
        );
        assert_eq!(
            (options.keep_history, options.resumability, options.lease),
            (true, true, LEASE)
        );
        assert_eq!((options.meter.windows.len(), options.token, options.tls_ca), (0, None, None));
    }
    Ok(())
}

#[test]
fn each_variable_sets_its_option() -> Result<()> {
    let options = read(&[
        ("COMPACTION_INTERVAL", "1"),
        ("COMPACTION_OVERLAP", "0"),
        ("COMPACTION_RETENTION", " 3\r"),
        ("COMPACTION_MAX_SUMMARIES", "4"),
        ("CONTEXT_FILTER_KEEP", "5"),
        ("LONGLOG_MEMORY_MIB", "6"),
        ("COMPACTION_TOKEN_THRESHOLD", "7"),
        ("CONTEXT_WINDOW_DEFAULT", "8"),
        ("CONTEXT_WINDOW_WARN_PCT", "9.5"),
        ("COMPACTION_KEEP_HISTORY", "true"),
        ("LONGLOG_TOKEN", "secret"),
        ("LONGLOG_TLS_CA", "ca.pem"),
    ])?;
    assert_eq!(
        (counts(&options), optional(&options)),
        ([1, 0, 3, 4, 5, 6], (Some(7), Some(8), Some(9.5)))
    );
    assert_eq!(
        (options.token.as_deref(), &options.tls_ca),
        (Some("secret"), &Some("ca.pem".into()))
    );
    assert!(Store::open_with("memory:", options)?.session_or_create(KEY)?.info()?.keep_history);
    Ok(())
}

#[test]
fn history_is_given_up_only_by_naming_that() -> Result<()> {
    let keeps = |variables: &[(&str, &str)]| -> Result<(bool, bool)> {
        let store = Store::open_with("memory:", read(variables)?)?;
        Ok((store.session_or_create(KEY)?.info()?.keep_history, store.options().recall))
    };
    assert_eq!(keeps(&[])?, (true, true));
    assert_eq!(keeps(&[("LONGLOG_RECALL", "no")])?, (true, false));
    assert_eq!(keeps(&[("LONGLOG_PRESET", "lean")])?, (false, false));
    assert_eq!(keeps(&[("COMPACTION_KEEP_HISTORY", "no")])?, (false, false));
    assert_eq!(keeps(&[("LONGLOG_PRESET", "lean"), ("LONGLOG_RECALL", "yes")])?, (true, true));
    let conflict = [("COMPACTION_KEEP_HISTORY", "no"), ("LONGLOG_RECALL", "yes")];
    assert_refused!(keeps(&conflict), Error::Config { .. });
    Ok(())
}

#[test]
fn zero_turns_a_threshold_off() -> Result<()> {
    let names = ["COMPACTION_TOKEN_THRESHOLD", "CONTEXT_WINDOW_DEFAULT", "CONTEXT_WINDOW_WARN_PCT"];
    assert_eq!(optional(&read(&names.map(|name| (name, "0")))?), (None, None, None));
    Ok(())
}

#[test]
fn a_switch_takes_six_words_in_any_case() -> Result<()> {
    for (on, off) in [("TRUE", "False"), ("1", "0"), ("yes", "nO")] {
        assert!(read(&[("RESUMABILITY", on)])?.resumability);
        assert!(!read(&[("RESUMABILITY", off)])?.resumability);
    }
    Ok(())
}

#[test]
fn a_value_that_does_not_parse_names_its_variable() {
    for (name, value) in [
        ("COMPACTION_INTERVAL", "0"),
        ("COMPACTION_OVERLAP", "-1"),
        ("COMPACTION_RETENTION", "2.5"),
        ("COMPACTION_TOKEN_THRESHOLD", "100k"),
        ("COMPACTION_MAX_SUMMARIES", "0"),
        ("COMPACTION_KEEP_HISTORY", "always"),
        ("CONTEXT_FILTER_KEEP", "all"),
        ("CONTEXT_WINDOW_CONFIG", "no such file.json"),
        ("CONTEXT_WINDOW_DEFAULT", "99999999999999999999"),
        ("CONTEXT_WINDOW_WARN_PCT", "101"),
        ("CONTEXT_WINDOW_WARN_PCT", "NaN"),
        ("RESUMABILITY", "on"),
        ("LONGLOG_MEMORY_MIB", "0"),
    ] {
        let error = read(&[(name, value)]).err();
        assert!(
            matches!(&error, Some(Error::Config { variable, .. }) if variable == name),
            "{name}: {error:?}"
        );
    }
}

#[test]
fn the_window_file_reads_the_same_however_it_was_saved() -> Result<()> {
    let file = tempfile::NamedTempFile::new().unwrap();
    let windows = |bytes: &[u8]| {
        std::fs::write(&file, bytes).unwrap();
        read(&[("CONTEXT_WINDOW_CONFIG", file.path().to_str().unwrap())]).map(|it| it.meter.windows)
    };
    let from_windows = "\u{feff}{\r\n  \"modèle\": 1000\r\n}\r\n\r\n";
    let utf16 = Vec::from_iter(from_windows.encode_utf16().flat_map(u16::to_le_bytes));
    for bytes in [r#"{"modèle":1000}"#.as_bytes(), from_windows.as_bytes(), &utf16] {
        assert_eq!(windows(bytes)?, [("modèle".into(), 1000)].into());
    }
    assert_refused!(windows(br#"{"model": "1M"}"#), Error::Config { .. });
    Ok(())
}

#[test]
fn resumability_in_memory_warns_that_nothing_survives() -> Result<()> {
    let opening = |value| {
        warnings::during(|| {
            Store::open_with("memory:", read(&[("RESUMABILITY", value)])?).map(drop)
        })
    };
    let warned = opening("true")?;
    assert!(matches!(&warned[..], [only] if only.contains("survives")), "{warned:?}");
    assert_eq!(opening("false")?, [""; 0]);
    Ok(())
}

#[test]
fn a_location_that_names_no_store_is_refused() {
    assert_refused!(Store::open(""), Error::Invalid { .. });
    assert_refused!(Store::open("gopher://store"), Error::Invalid { .. });
}
