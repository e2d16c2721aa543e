//! ONNX Runtime, and networks that load when they are first used.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use models::{Form, Kit, Model, Models};
use ort::environment::Environment;
use ort::ep::cuda::ConvAlgorithmSearch;
use ort::session::{Session, SessionInputValue};
use ort::value::DynValue;
use parking_lot::{Condvar, Mutex};

use crate::{Result, SenseError};

/// A value made on first use, and tried again if making it failed.
struct Lazy<T: ?Sized>(Mutex<Option<Arc<T>>>);

impl<T: ?Sized> Default for Lazy<T> {
    fn default() -> Self {
        Self(Mutex::new(None))
    }
}

impl<T: ?Sized> Lazy<T> {
    fn get(&self, make: impl FnOnce() -> Result<Arc<T>>) -> Result<Arc<T>> {
        let mut slot = self.0.lock();
        match &*slot {
            Some(made) => Ok(made.clone()),
            None => Ok(slot.insert(make()?).clone()),
        }
    }
}

/// One such value for each model. Loading one does not hold up the others.
pub(crate) struct Loaded<T: ?Sized>(Mutex<BTreeMap<Model, Arc<Lazy<T>>>>);

impl<T: ?Sized> Default for Loaded<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T: ?Sized> Loaded<T> {
    pub fn get(&self, model: Model, load: impl FnOnce() -> Result<Arc<T>>) -> Result<Arc<T>> {
        let slot = self.0.lock().entry(model).or_default().clone();
        slot.get(load)
    }
}

pub struct Runtime {
    pub(crate) models: Models,
    has_cuda: bool,
}

/// A process can have only one.
static ENVIRONMENT: Lazy<Environment> = Lazy(Mutex::new(None));

impl Runtime {
    /// `ORT_DISABLE_TELEMETRY=1` must be in the process's environment: the library reports home as it loads.
    pub fn new(models: Models, has_cuda: bool) -> Arc<Self> {
        Arc::new(Self { models, has_cuda })
    }

    fn environment(&self) -> Result<Arc<Environment>> {
        ENVIRONMENT.get(|| {
            if std::env::var_os("ORT_DISABLE_TELEMETRY").is_none_or(|value| value != "1") {
                return Err(SenseError::load("ONNX Runtime's telemetry was not switched off"));
            }
            let build = if self.has_cuda { Model::OnnxRuntimeCuda } else { Model::OnnxRuntime };
            let library = ort::init_from(self.models.path(build, "libonnxruntime.so")).map_err(SenseError::load)?;
            Ok(library.with_telemetry(false).build()?.into())
        })
    }
}

/// A graph on disk. A session runs one call at a time and has its own copy of the weights.
pub(crate) struct Network {
    environment: Arc<Environment>,
    path: PathBuf,
    threads: usize,
    is_on_gpu: bool,
    pool: Mutex<Pool>,
    returned: Condvar,
}

struct Pool {
    idle: Vec<Session>,
    unmade: usize,
}

impl Network {
    /// A small graph in floats, as it was published, with a copy for each lane that needs one. This loads the library,
    /// without which not even a tensor can be made.
    pub fn published(runtime: &Runtime, kit: &Kit, model: Model, file: &str) -> Result<Self> {
        // The voice detector is done sooner than its sound could be sent there.
        let is_on_gpu = runtime.has_cuda && model != Model::SileroVad;
        let is_second_opinion = model == Model::OcrSmall && kit.has(Model::OcrTinyRecogniser);
        let copies = if is_second_opinion { kit.lanes.div_ceil(2) } else { kit.lanes };
        Self::new(runtime, kit, runtime.models.path(model, file), copies, is_on_gpu)
    }

    /// One of a speech model's graphs.
    pub fn rewritten(runtime: &Runtime, kit: &Kit, model: Model, name: &str) -> Result<Self> {
        let form = *kit.models.get(&model).ok_or_else(|| SenseError::load(format!("{model} is not ready")))?;
        let path = runtime.models.path(model, &form.folder()).join(name).with_extension("onnx");
        Self::new(runtime, kit, path, kit.copies(model), runtime.has_cuda && form == Form::Float && name == "encoder")
    }

    fn new(runtime: &Runtime, kit: &Kit, path: PathBuf, copies: usize, is_on_gpu: bool) -> Result<Self> {
        let pool = Mutex::new(Pool { idle: Vec::new(), unmade: copies });
        let (environment, threads) = (runtime.environment()?, 1 + kit.helpers);
        Ok(Self { environment, path, threads, is_on_gpu, pool, returned: Condvar::new() })
    }

    fn session(&self) -> Result<Session> {
        // An arena for each session would hold on to each one's peak; the process's allocator lets them share.
        let cpu = ort::ep::CPU::default().with_arena_allocator(false).build();
        // Inputs seldom have the same shape twice, so a search for the best convolution would never pay.
        let cuda = || ort::ep::CUDA::default().with_conv_algorithm_search(ConvAlgorithmSearch::Heuristic).build();
        let providers = Vec::from_iter(self.is_on_gpu.then(|| cuda().error_on_failure()).into_iter().chain([cpu]));
        let mut builder = Session::builder(&self.environment)?
            .with_execution_providers(providers)
            .map_err(SenseError::load)?
            .with_intra_threads(self.threads)
            .map_err(SenseError::load)?
            .with_config_entry("session.force_spinning_stop", "1")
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

    pub fn metadata(&self, key: &str) -> Result<String> {
        let found = self.with_session(|session| Ok(session.metadata()?.custom(key)))?;
        found.ok_or_else(|| SenseError::load(format!("its metadata has no {key}")))
    }

    fn with_session<T>(&self, work: impl FnOnce(&mut Session) -> Result<T>) -> Result<T> {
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
