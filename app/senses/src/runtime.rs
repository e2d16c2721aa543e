//! ONNX Runtime, and networks that load when they are first used.

use std::path::PathBuf;
use std::sync::Arc;

use models::{Model, Models};
use ort::environment::Environment;
use ort::session::{Session, SessionInputValue};
use ort::value::DynValue;
use parking_lot::{Condvar, Mutex};

use crate::{Result, SenseError};

/// A value made on first use, and tried again if making it failed.
pub(crate) struct Lazy<T>(Mutex<Option<Arc<T>>>);

impl<T> Default for Lazy<T> {
    fn default() -> Self {
        Self(Mutex::new(None))
    }
}

impl<T> Lazy<T> {
    pub fn get(&self, make: impl FnOnce() -> Result<T>) -> Result<Arc<T>> {
        let mut slot = self.0.lock();
        match &*slot {
            Some(made) => Ok(made.clone()),
            None => Ok(slot.insert(Arc::new(make()?)).clone()),
        }
    }
}

pub struct Runtime {
    pub(crate) models: Models,
    /// How many callers may be at work at once.
    lanes: usize,
    environment: Lazy<Environment>,
}

impl Runtime {
    /// `ORT_DISABLE_TELEMETRY=1` must be in the process's environment: the library reports home as it loads.
    pub fn new(models: Models, lanes: usize) -> Arc<Self> {
        Arc::new(Self { models, lanes, environment: Lazy::default() })
    }

    fn environment(&self) -> Result<Arc<Environment>> {
        self.environment.get(|| {
            if std::env::var_os("ORT_DISABLE_TELEMETRY").is_none_or(|value| value != "1") {
                return Err(SenseError::load("ONNX Runtime's telemetry was not switched off"));
            }
            let library = self.models.path(Model::OnnxRuntime, "libonnxruntime.so");
            Ok(ort::init_from(library).map_err(SenseError::load)?.with_telemetry(false).build()?)
        })
    }
}

/// A graph on disk. A session runs one call at a time and has its own copy of the weights. There is one for every
/// two lanes at most, since two are seldom in the same graph at once.
pub(crate) struct Network {
    environment: Arc<Environment>,
    path: PathBuf,
    pool: Mutex<Pool>,
    returned: Condvar,
}

struct Pool {
    idle: Vec<Session>,
    unmade: usize,
}

impl Network {
    /// Loads the library, without which not even a tensor can be made.
    pub fn new(runtime: &Runtime, path: PathBuf) -> Result<Self> {
        let pool = Mutex::new(Pool { idle: Vec::new(), unmade: runtime.lanes.div_ceil(2) });
        Ok(Self { environment: runtime.environment()?, path, pool, returned: Condvar::new() })
    }

    /// For a small graph in which lanes spend much of their time.
    pub fn for_each_lane(mut self, runtime: &Runtime) -> Self {
        self.pool.get_mut().unmade = runtime.lanes;
        self
    }

    fn session(&self) -> Result<Session> {
        // One thread a call, since the engine keeps every core busy with calls. An arena for each session would
        // hold on to each one's peak; the process's allocator lets them share.
        let mut builder = Session::builder(&self.environment)?
            .with_execution_providers([ort::ep::CPU::default().with_arena_allocator(false).build()])
            .map_err(SenseError::load)?
            .with_intra_threads(1)
            .map_err(SenseError::load)?
            .with_memory_pattern(false)
            .map_err(SenseError::load)?
            .with_flush_to_zero()
            .map_err(SenseError::load)?
            .with_operators(crate::speech::operators()?)
            .map_err(SenseError::load)?;
        builder.commit_from_file(&self.path).map_err(SenseError::load)
    }

    /// Inputs and outputs are in the graph's order.
    pub fn run(&self, inputs: &[SessionInputValue]) -> Result<Vec<DynValue>> {
        self.with_session(|session| Ok(session.run(inputs)?.into_iter().map(|(_, value)| value).collect()))
    }

    pub fn with_session<T>(&self, work: impl FnOnce(&mut Session) -> Result<T>) -> Result<T> {
        let mut pool = self.pool.lock();
        self.returned.wait_while(&mut pool, |pool| pool.idle.is_empty() && pool.unmade == 0);
        let idle = pool.idle.pop();
        pool.unmade -= usize::from(idle.is_none());
        drop(pool);
        let result = match idle.map_or_else(|| self.session(), Ok) {
            Ok(mut session) => {
                let result = work(&mut session);
                self.pool.lock().idle.push(session);
                result
            }
            Err(error) => {
                self.pool.lock().unmade += 1;
                Err(error)
            }
        };
        self.returned.notify_one();
        result
    }
}
