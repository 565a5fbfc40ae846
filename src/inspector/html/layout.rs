//! What stands around every page, and the pieces that pages are laid out with.

use maud::{DOCTYPE, Markup, html};

use crate::inspector::address::{Address, Sessions, Timeline, Unfinished};
use crate::inspector::visit::Visit;
use crate::inspector::{reply, sign_in};
use crate::types::lease::Status;
use crate::types::session::SessionKey;

const KEYS: [(&[&str], &str); 7] = [
    (&["j", "k"], "The next or the previous row"),
    (&["[", "]"], "The page before or after"),
    (&["1", "2", "3", "4", "5"], "Prompt, text, state, JSON, commands"),
    (&["n"], "Back to now"),
    (&["/"], "Search"),
    (&["s", "u"], "Sessions, unfinished invocations"),
    (&["?"], "These keys"),
];

pub struct Frame<'a> {
    /// Absent for someone who was not let in.
    visit: Option<&'a Visit>,
    title: &'a str,
    section: &'a str,
}

impl<'a> Frame<'a> {
    pub fn new(visit: Option<&'a Visit>, title: &'a str) -> Self {
        Self { visit, title, section: "" }
    }

    /// Marks the link to a path as the current one.
    pub fn section(self, section: &'a str) -> Self {
        Self { section, ..self }
    }

    pub fn around(self, main: Markup) -> Markup {
        html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    title { (self.title) " · longlog" }
                    link rel="icon" href=(reply::ICON);
                    link rel="stylesheet" href=(reply::STYLE);
                    script type="module" src=(reply::SCRIPT) {}
                }
                body {
                    a.skip href="#main" { "Skip to the content" }
                    header.bar {
                        a.brand href="/" {
                            img src=(reply::ICON) alt="" width="20" height="20";
                            "longlog"
                        }
                        @if let Some(visit) = self.visit { (self.menu(visit)) }
                    }
                    (main)
                    div #notice role="status" {}
                }
            }
        }
    }

    fn menu(&self, visit: &Visit) -> Markup {
        let sections = [(Sessions::PATH, "Sessions", "s"), (Unfinished::PATH, "Unfinished", "u")];
        html! {
            nav aria-label="Sections" {
                @for (path, name, key) in sections {
                    a href=(path) data-key=(key) aria-current=[current(path == self.section)] {
                        (name)
                    }
                }
            }
            span.location { @if let Some(location) = &visit.location { (location) } }
            @if let Some(token) = &visit.token {
                form method="post" action=(sign_in::SIGN_OUT_PATH) {
                    button.plain title={ "Signed in as " (token) } { "Sign out" }
                }
            }
            button.plain.keys popovertarget="keys" data-key="?" { "Keys" }
            dl #keys .card popover {
                @for (keys, effect) in KEYS {
                    dt { @for key in keys { kbd { (key) } } }
                    dd { (effect) }
                }
            }
        }
    }
}

/// The value of `aria-current`.
pub fn current(is_current: bool) -> Option<&'static str> {
    is_current.then_some("true")
}

/// Where there is nothing to show: why, and what to do next.
pub fn blank(title: &str, advice: Markup) -> Markup {
    html! { div.blank { h2 { (title) } (advice) } }
}

/// The way up from a session, or from one of its pages.
pub fn crumbs(key: &SessionKey) -> Markup {
    let of_app = Sessions { app: Some(key.app.clone()), ..Sessions::default() };
    let of_user = Sessions { user: Some(key.user.clone()), ..of_app.clone() };
    html! {
        nav.crumbs aria-label="Breadcrumbs" {
            a href=(of_app.link()) { (key.app) }
            a href=(of_user.link()) { (key.user) }
            a href=(Timeline::default().link_in(key)) { (key.id) }
        }
    }
}

pub fn status(status: Status) -> Markup {
    html! { span class={ "tag status " (status) } { (status) } }
}

/// Where the script says whether the page is current.
pub fn liveness() -> Markup {
    html! { span #live {} }
}
