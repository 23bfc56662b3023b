use std::sync::mpsc;

use super::*;

const FOREVER: Duration = Duration::MAX;

#[test]
fn a_run_gives_way_only_when_it_blocks() {
    let control = Control::default();
    control.ask_to_give_way();
    assert!(control.check().is_ok());
    assert!(control.sleep(FOREVER).is_err());
    assert_eq!(control.interruption(), Some(Interruption::GaveWay));
}

#[test]
fn a_wake_that_comes_before_the_wait_is_not_lost() {
    let control = Control::default();
    control.wake();
    assert_eq!(control.wait(FOREVER).unwrap(), Waited::Woken);
}

#[test]
fn a_deadline_binds_its_own_task_and_no_other() {
    let run = Arc::new(Control::default());
    let overdue = run.limited(Some(Duration::ZERO), |task| {
        assert!(run.check().is_ok());
        assert!(task.limited(Some(Duration::from_hours(1)), |inner| inner.check()).is_none());
        task.sleep(FOREVER)
    });
    assert!(overdue.is_none());
    assert_eq!(run.interruption(), None);
}

#[test]
fn cancellation_reaches_a_job_but_a_request_to_give_way_does_not() {
    let run = Control::default();
    let job = run.for_job();
    run.ask_to_give_way();
    assert!(job.sleep(Duration::ZERO).is_ok());
    let sleeper = std::thread::spawn(move || job.sleep(FOREVER));
    run.cancel();
    assert!(sleeper.join().unwrap().is_err());
    assert!(run.for_job().check().is_err());
}

#[test]
fn a_long_command_and_a_wait_inside_it_block_the_run_once() {
    let (sender, reports) = mpsc::channel();
    let on_blocked: OnBlocked = Arc::new(move |is_blocked| sender.send(is_blocked).unwrap());
    let control = Control::for_run(&RunOptions { on_blocked: Some(on_blocked), ..RunOptions::default() });
    control.skip_waits();

    drop(control.block_after(Duration::from_hours(1)));
    control.sleep(FOREVER).unwrap();
    assert_eq!(reports.try_iter().collect::<Vec<_>>(), [true, false]);

    let command = control.block_after(Duration::ZERO);
    assert!(reports.recv().unwrap());
    control.sleep(FOREVER).unwrap();
    drop(command);
    assert_eq!(reports.try_iter().collect::<Vec<_>>(), [false]);
}
