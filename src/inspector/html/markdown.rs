//! What people and models write, as Markdown. Nothing in it can run, or make the page fetch anything.

use maud::{Markup, PreEscaped, html};
use pulldown_cmark::{Alignment, CodeBlockKind, Event, HeadingLevel, Options, Parser, Tag, TagEnd};

use super::text;

/// A longer message is folded.
const OPEN_MAX_BYTES: usize = 4000;
const OPEN_MAX_LINES: usize = 80;
const CELLS_MAX: usize = 5000;
const LINKED_SCHEMES: [&str; 3] = ["https://", "http://", "mailto:"];

/// One of which Markdown would hide a part is shown as it was written, since a model reads all of it.
pub fn message(source: &str) -> Markup {
    let shown = text::start(source);
    if hides_words(shown) {
        return text::prose(source);
    }
    let whole = html! { div.markdown { (rendered(shown)) (text::rest(source)) } };
    if source.len() <= OPEN_MAX_BYTES && source.lines().count() <= OPEN_MAX_LINES {
        return whole;
    }
    text::folded(source, whole)
}

/// A table's short rows are filled up with cells, so a small source could make a huge one.
fn parse(source: &str) -> Parser<'_> {
    let widest = source.lines().map(|line| line.matches('|').count()).max().unwrap_or(0);
    let mut options = Options::ENABLE_STRIKETHROUGH;
    options.set(Options::ENABLE_TABLES, widest * source.lines().count() <= CELLS_MAX);
    Parser::new_ext(source, options)
}

/// Markdown drops a link's definition, a table's surplus cells, and what follows a code block's language.
fn hides_words(source: &str) -> bool {
    let mut is_shown = vec![false; source.len()];
    for (event, span) in parse(source).into_offset_iter() {
        let length = match event {
            Event::Text(_) | Event::Code(_) | Event::Html(_) | Event::InlineHtml(_) => span.len(),
            Event::Start(Tag::Link { title, .. } | Tag::Image { title, .. })
                if title.is_empty() =>
            {
                span.len()
            }
            Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(info))) if !info.contains(' ') => {
                span.len()
            }
            Event::Start(Tag::Item) => {
                source[span.clone()].find(['.', ')', '-', '*', '+']).unwrap_or(0)
            }
            _ => 0,
        };
        is_shown[span.start..][..length].fill(true);
    }
    source.char_indices().any(|(at, letter)| letter.is_alphanumeric() && !is_shown[at])
}

fn rendered(source: &str) -> Markup {
    // For each link or image that is open, its address if it is shown as text.
    let mut unlinked = Vec::new();
    let events = parse(source).map(|event| match event {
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
    fn no_word_is_hidden_and_no_table_is_huge() {
        for hiding in
            ["a\n\n[//]: # (word)", "a|b\n-|-\nc|d|word", "```sh word\n```", "[a](b 'word')"]
        {
            assert!(message(hiding).0.contains("word"), "{hiding}");
        }
        assert!(!hides_words("1. a &amp; [b](c)\n2. `d`\n\n```sh\ne\n```\n\n> f <g>\n\n<div>\nh"));
        let table = format!("{}\n{}\n{}", "a|".repeat(500), "-|".repeat(500), "|b\n".repeat(500));
        assert!(message(&table).0.len() < 2 * table.len());
    }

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
