//! How things are shown: to people, and where the library's types have no JSON form, to programs.

pub mod event;
pub mod json;
pub mod table;
pub mod text;
pub mod timeline;
