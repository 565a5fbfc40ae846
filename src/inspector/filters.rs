//! The form above a list.

use maud::{Markup, html};

use super::visit::Visit;
use crate::types::error::{Error, Result};

/// So many are suggested. Any other can be typed.
const SUGGESTED_APPS: usize = 100;

/// A browser that filled the fields in again after Back would show the filters of another list.
pub(super) fn form(path: &str, fields: Markup) -> Markup {
    html! {
        form.filters role="search" action=(path) autocomplete="off" {
            (fields)
            button.primary { "Find" }
            a.button href=(path) { "Clear" }
        }
    }
}

pub(super) fn words(words: &Option<String>, hint: &str) -> Markup {
    html! {
        label.wide { "Search" input type="search" name="q" value=[words] data-key="/" placeholder=(hint); }
    }
}

pub(super) fn owner(visit: &Visit, app: &Option<String>, user: &Option<String>) -> Result<Markup> {
    Ok(html! {
        label { "App" input name="app" value=[app] list="apps" placeholder="Any"; }
        datalist #apps { @for app in visit.apps(SUGGESTED_APPS)? { option value=(app) {} } }
        label { "User" input name="user" value=[user] placeholder="Any"; }
    })
}

pub(super) fn label(label: &Option<String>) -> Markup {
    html! {
        label {
            "Label"
            input name="label" value=[label] placeholder="name=value" pattern=".*=.*" title="name=value";
        }
    }
}

pub(super) fn parse_label(label: &Option<String>) -> Result<Option<(&str, &str)>> {
    let wrong = |label| Error::invalid(format!("write the label {label:?} as NAME=VALUE"));
    label.as_ref().map(|label| label.split_once('=').ok_or_else(|| wrong(label))).transpose()
}
