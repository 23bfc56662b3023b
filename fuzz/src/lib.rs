//! What the fuzz targets share.

use std::thread;

use rolecall_engine::Engine;

/// Does `work` on a stack as large as a run's, which the limits on depth are sized for.
pub fn on_a_runs_stack(work: impl FnOnce() + Send) {
    thread::scope(|scope| {
        thread::Builder::new().stack_size(Engine::STACK_SIZE).spawn_scoped(scope, work).expect("a thread starts");
    });
}
