//! Commands to copy. The inspector changes nothing, and offers these in its place.

use maud::{Markup, html};

use crate::inspector::visit::Visit;
use crate::system::escape::is_obeyed;
use crate::types::session::SessionKey;

/// A command of the command line, about one session.
pub struct Command {
    words: Vec<String>,
    names: Vec<String>,
}

impl Command {
    pub fn new(visit: &Visit, verb: &str, SessionKey { app, user, id }: &SessionKey) -> Self {
        let command = Self {
            words: vec!["longlog".to_owned(), verb.to_owned()],
            names: vec![app.clone(), user.clone(), id.clone()],
        };
        visit.location.iter().fold(command, |command, location| command.flag("--store", location))
    }

    pub fn flag(self, name: &str, value: impl ToString) -> Self {
        self.switch(name).switch(&value.to_string())
    }

    pub fn switch(mut self, name: &str) -> Self {
        self.words.push(name.to_owned());
        self
    }

    /// Adds an argument after the session's name.
    pub fn of(mut self, name: impl ToString) -> Self {
        self.names.push(name.to_string());
        self
    }

    pub fn offer(self, title: &str, effect: &str) -> Markup {
        html! {
            div.command {
                h3 { (title) }
                p { (effect) }
                @match self.line() {
                    Some(line) => (copyable(&line)),
                    None => p.problem {
                        "A name has a NUL in it, which no shell can pass on. Use the library."
                    },
                }
            }
        }
    }

    fn line(mut self) -> Option<String> {
        // Or such a name would be taken for a flag.
        if self.names.iter().any(|name| name.starts_with('-')) {
            self.words.push("--".to_owned());
        }
        let words = self.words.iter().chain(&self.names).map(|word| quote(word));
        Some(words.collect::<Option<Vec<_>>>()?.join(" "))
    }
}

/// What stands above a page's commands.
pub fn needs(visit: &Visit) -> Markup {
    let variables = visit.variables();
    html! {
        p.note {
            "The inspector only reads. These do the rest, from a shell"
            @for (at, (name, value)) in variables.iter().enumerate() {
                @if at == 0 { " that has " } @else { " and " }
                (value) " in " code { (name) }
            }
            "."
        }
    }
}

fn copyable(line: &str) -> Markup {
    html! { div.copyable { code { (line) } button data-copy { "Copy" } } }
}

/// A terminal acts on a pasted control character before the shell sees any quotes. So a word that
/// has one is spelled out, as bash and zsh read it.
fn quote(word: &str) -> Option<String> {
    let quoted = shlex::try_quote(word).ok()?;
    if !word.chars().any(is_obeyed) {
        return Some(quoted.into_owned());
    }
    let spell = |byte: u8| match byte.is_ascii_alphanumeric() {
        true => char::from(byte).to_string(),
        false => format!("\\x{byte:02x}"),
    };
    Some(format!("$'{}'", String::from_iter(word.bytes().map(spell))))
}
