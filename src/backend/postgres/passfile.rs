//! libpq's password file, whose lines are `host:port:database:user:password`.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

/// The password of the first line that matches. As in libpq, a file that others can read is not used.
pub(super) fn password(file: &Path, wanted: [&str; 4]) -> Option<String> {
    if fs::metadata(file).ok()?.permissions().mode() & 0o077 != 0 {
        tracing::warn!(file = %file.display(), "the password file is not used, since others can read it");
        return None;
    }
    find(&String::from_utf8_lossy(&fs::read(file).ok()?), wanted)
}

fn find(text: &str, wanted: [&str; 4]) -> Option<String> {
    text.trim_start_matches('\u{feff}').lines().map(fields).find_map(|fields| {
        let matches = fields.iter().zip(wanted).all(|(field, it)| field == "*" || field == it);
        fields.into_iter().nth(wanted.len()).filter(|_| matches)
    })
}

fn fields(line: &str) -> Vec<String> {
    let (mut fields, mut field, mut characters) = (Vec::new(), String::new(), line.chars());
    while let Some(character) = characters.next() {
        match character {
            ':' => fields.push(std::mem::take(&mut field)),
            '\\' => field.push(characters.next().unwrap_or('\\')),
            _ => field.push(character),
        }
    }
    fields.push(field);
    fields
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_first_line_that_matches_counts() {
        let text =
            "# db:*:*:*:no\r\ndb:1\r\ndb:*:*:eve:no\r\ndb:*:agents:ada:a\\:b\\\\\r\n*:*:*:*:any";
        assert_eq!(super::find(text, ["db", "1", "agents", "ada"]).unwrap(), r"a:b\");
        assert_eq!(super::find(text, ["other", "1", "agents", "ada"]).unwrap(), "any");
    }
}
