//! What people and models write, as Markdown. Nothing in it can run, or make the page fetch anything.

use maud::{Markup, PreEscaped, html};
use pulldown_cmark::{Alignment, Event, HeadingLevel, Options, Parser, Tag, TagEnd};

use super::text;

/// A longer message is folded.
const OPEN_MAX_BYTES: usize = 4000;
const OPEN_MAX_LINES: usize = 80;
const LINKED_SCHEMES: [&str; 3] = ["https://", "http://", "mailto:"];

pub fn message(source: &str) -> Markup {
    let whole = html! { div.markdown { (rendered(text::start(source))) (text::rest(source)) } };
    if source.len() <= OPEN_MAX_BYTES && source.lines().count() <= OPEN_MAX_LINES {
        return whole;
    }
    text::folded(source, whole)
}

fn rendered(source: &str) -> Markup {
    // For each link or image that is open, its address if it is shown as text.
    let mut unlinked = Vec::new();
    let events = Parser::new_ext(source, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH);
    let events = events.map(|event| match event {
        Event::Html(text) | Event::InlineHtml(text) => Event::Text(text),
        Event::Start(Tag::HtmlBlock) => Event::Start(Tag::Paragraph),
        Event::End(TagEnd::HtmlBlock) => Event::End(TagEnd::Paragraph),
        Event::Start(Tag::Link { ref dest_url, .. }) if leads_elsewhere(dest_url) => {
            unlinked.push(None);
            event
        }
        Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
            unlinked.push(Some(dest_url));
            Event::Text("".into())
        }
        Event::End(TagEnd::Link | TagEnd::Image) => match unlinked.pop().flatten() {
            Some(address) => Event::Text(format!(" ({address})").into()),
            None => event,
        },
        // The page's own headings stand above those of a message.
        Event::Start(Tag::Heading { id, classes, attrs, .. }) => {
            Event::Start(Tag::Heading { level: HeadingLevel::H4, id, classes, attrs })
        }
        Event::End(TagEnd::Heading(_)) => Event::End(TagEnd::Heading(HeadingLevel::H4)),
        // An alignment would be an inline style, which the page's policy forbids.
        Event::Start(Tag::Table(columns)) => {
            Event::Start(Tag::Table(vec![Alignment::None; columns.len()]))
        }
        other => other,
    });
    let mut markup = String::new();
    pulldown_cmark::html::push_html(&mut markup, events);
    PreEscaped(markup)
}

/// Any other address could run a script, or pass for one of the inspector's own.
fn leads_elsewhere(address: &str) -> bool {
    LINKED_SCHEMES.iter().any(|scheme| address.starts_with(scheme))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_markdown_becomes_markup() {
        let cases = [
            ("**a** <b>c</b>", "<p><strong>a</strong> &lt;b&gt;c&lt;/b&gt;</p>"),
            ("<script>x</script>", "<p>&lt;script&gt;x&lt;/script&gt;</p>"),
            ("![a](https://e.example/p.png)", "<p>a (https://e.example/p.png)</p>"),
            ("[a](javascript:b) [c](/d)", "<p>a (javascript:b) c (/d)</p>"),
            ("[![a](b)](https://e.example)", r#"<p><a href="https://e.example">a (b)</a></p>"#),
            ("# a", "<h4>a</h4>"),
            (
                "a|b\n-:|-",
                "<table><thead><tr><th>a</th><th>b</th></tr></thead><tbody>\n</tbody></table>",
            ),
        ];
        for (source, due) in cases {
            assert_eq!(rendered(source).0.trim(), due);
        }
    }
}
