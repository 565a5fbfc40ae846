//! [`longlog::Store`], call by call.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::time::Duration;

use longlog::{Expiry, Incarnation, InvocationQuery, Location, NewSession, SessionQuery};
use pyo3::prelude::*;

use crate::call::Call;
use crate::from_python::{self, Key, Keywords, Span};
use crate::options::Options;
use crate::session::Session;
use crate::{adk, error};

#[pyclass(frozen, module = "longlog._native")]
pub struct Store(pub longlog::Store);

#[pymethods]
impl Store {
    #[staticmethod]
    fn open(location: OsString, options: &Options) -> Call {
        crate::logs::capture();
        Call::on(&options.0, |options| {
            longlog::Store::open_with(location, options.clone()).map(Self)
        })
    }

    /// Raises if the location is none that a store could have.
    #[staticmethod]
    fn is_directory(location: OsString) -> PyResult<bool> {
        Ok(matches!(Location::parse(&location).map_err(error::raise)?, Location::Directory(_)))
    }

    #[staticmethod]
    fn prepare_fork(stores: Vec<PyRef<'_, Self>>) -> Call {
        let stores = Vec::from_iter(stores.iter().map(|store| store.0.clone()));
        Call::new(move || longlog::Store::prepare_fork(&stores))
    }

    fn with_options(&self, options: &Options) -> PyResult<Self> {
        // All users of a directory in a process share one opening, and each must have its key.
        if options.0.encryption_key != self.0.options().encryption_key {
            let reason = "the store is open in this process, and this is not its encryption_key";
            return Err(error::raise(longlog::Error::Denied { reason: reason.to_owned() }));
        }
        self.0.with_options(options.0.clone()).map(Self).map_err(error::raise)
    }

    fn is_displaced(&self) -> Call {
        Call::on(&self.0, |store| Ok(store.is_displaced()))
    }

    fn attach(&self, key: Key, incarnation: Option<u64>) -> Session {
        Session(self.0.attach(key, incarnation.map(Incarnation)))
    }

    fn create_session(
        &self,
        key: Key,
        state: &Bound<'_, PyAny>,
        keep_history: Option<bool>,
        verbatim: bool,
        details: BTreeMap<String, Bound<'_, PyAny>>,
    ) -> PyResult<Call> {
        let mut new = NewSession::default().state(from_python::replacements(state)?);
        (new.keep_history, new.details) = (keep_history, from_python::edit(details)?);
        new.verbatim = verbatim;
        Ok(Call::on(&self.0, |store| store.create_session(key, new)))
    }

    fn session(&self, key: Key, create: bool) -> Call {
        Call::on(
            &self.0,
            move |store| if create { store.session_or_create(key) } else { store.session(key) },
        )
    }

    fn session_page(
        &self,
        app: Option<String>,
        user: Option<String>,
        labels: BTreeMap<String, String>,
        page_size: usize,
        after: Option<String>,
    ) -> Call {
        Call::on(&self.0, move |store| {
            let mut query = SessionQuery::default().page_size(page_size);
            (query.app, query.user, query.labels) = (app, user, labels);
            query.after = after.map(|cursor| cursor.parse()).transpose()?;
            store.session_page(&query)
        })
    }

    /// One page, and the cursor of the next.
    fn invocation_page(
        &self,
        unfinished: bool,
        of: (Option<String>, Option<String>, Option<String>),
        after: Option<String>,
    ) -> Call {
        Call::on(&self.0, move |store| {
            let mut query = InvocationQuery::default();
            (query.app, query.user, query.session) = of;
            query.unfinished = unfinished;
            query.after = after.map(|cursor| cursor.parse()).transpose()?;
            store.invocation_page(&query).map(|page| (page.invocations, page.next))
        })
    }

    fn search(
        &self,
        of: (String, String),
        query: String,
        sizes: (usize, usize),
        span: Span,
        only: Keywords,
    ) -> PyResult<Call> {
        let search = from_python::search(query, sizes, span, only)?;
        Ok(Call::on(&self.0, move |store| store.search(&of.0, &of.1, &search)))
    }

    fn search_all(
        &self,
        app: Option<String>,
        query: String,
        sizes: (usize, usize),
        only: Keywords,
    ) -> PyResult<Call> {
        let search = from_python::search(query, sizes, (None, None), only)?;
        Ok(Call::on(&self.0, move |store| store.search_all(app.as_deref(), &search)))
    }

    /// The name of its embedder's model, if it has one.
    fn embedder(&self) -> Option<&str> {
        self.0.options().embedder.as_ref().map(longlog::Embedder::model)
    }

    fn embed(&self, texts: Vec<String>) -> Call {
        Call::on(&self.0, move |store| {
            store.options().embedder.as_ref().map(|it| it.embed(&texts)).transpose()
        })
    }

    fn shared_state(&self, app: String, user: Option<String>) -> Call {
        Call::on(&self.0, move |store| store.shared_state(&app, user.as_deref()))
    }

    fn erase_session(&self, key: Key) -> Call {
        Call::on(&self.0, |store| store.erase_session(key))
    }

    fn erase_user(&self, app: String, user: String) -> Call {
        Call::on(&self.0, move |store| store.erase_user(&app, &user))
    }

    fn expire(
        &self,
        default_ttl: Option<Duration>,
        abandon_after: Option<Duration>,
        dry_run: bool,
    ) -> Call {
        let mut expiry = Expiry::default();
        (expiry.default_ttl, expiry.abandon_after, expiry.dry_run) =
            (default_ttl, abandon_after, dry_run);
        Call::on(&self.0, move |store| store.expire(&expiry))
    }

    fn stats(&self, largest: usize) -> Call {
        Call::on(&self.0, move |store| store.stats(largest))
    }

    fn vacuum(&self) -> Call {
        Call::on(&self.0, longlog::Store::vacuum)
    }

    fn health(&self) -> Call {
        Call::on(&self.0, longlog::Store::health)
    }

    fn close(&self) -> Call {
        Call::on(&self.0, longlog::Store::close)
    }

    fn adk_session(&self, key: Key, incarnation: Option<u64>) -> adk::AdkSession {
        adk::AdkSession(self.0.attach(key, incarnation.map(Incarnation)))
    }

    fn adk_create(&self, key: Key, state: Vec<u8>) -> Call {
        Call::on(&self.0, move |store| adk::create(store, key, &state))
    }

    fn adk_memories(&self, app: String, user: String, query: String, limit: usize) -> Call {
        Call::on(&self.0, move |store| adk::memories(store, &app, &user, &query, limit))
    }

    fn adk_list(&self, app: String, user: Option<String>) -> Call {
        Call::on(&self.0, move |store| adk::list(store, &app, user))
    }
}
