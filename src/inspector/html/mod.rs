//! The markup that pages share. `maud` escapes all that is put into it, and only `markdown` opts out.

pub(super) mod command;
pub(super) mod json;
pub(super) mod layout;
pub(super) mod markdown;
pub(super) mod text;
