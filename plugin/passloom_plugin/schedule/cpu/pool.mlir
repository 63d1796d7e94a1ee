// A thread pool for one job at a time, on POSIX threads.
//
// The caller publishes a job, offers seats, and works on it too. A worker may read the job only
// while it holds a seat, and the caller waits only for workers that took one. So a worker that is
// late, asleep, or missing after a fork costs speed and nothing else. A caller that finds the pool
// busy runs its own chunks.

llvm.func @pthread_create(!llvm.ptr, !llvm.ptr, !llvm.ptr, !llvm.ptr) -> i32
llvm.func @pthread_join(i64, !llvm.ptr) -> i32
llvm.func @sched_yield() -> i32
llvm.func @sem_init(!llvm.ptr, i32, i32) -> i32
llvm.func @sem_post(!llvm.ptr) -> i32
llvm.func @sem_wait(!llvm.ptr) -> i32

!job = !llvm.struct<(ptr, ptr, i64)>  // function, context, number of chunks

// Each word that threads race on has cache lines to itself.
llvm.mlir.global internal @loom_pool_busy(0 : i64) {alignment = 128} : i64
llvm.mlir.global internal @loom_pool_stopping(0 : i64) {alignment = 128} : i64
llvm.mlir.global internal @loom_pool_limit(1024 : i64) {alignment = 128} : i64
llvm.mlir.global internal @loom_pool_workers(0 : i64) : i64
llvm.mlir.global internal @loom_pool_threads(dense<0> : tensor<1024xi64>) : !llvm.array<1024 x i64>
llvm.mlir.global internal @loom_pool_alarm(dense<0> : tensor<8xi64>) : !llvm.array<8 x i64>  // sem_t
llvm.mlir.global internal @loom_pool_job() {alignment = 128} : !job {
  %none = llvm.mlir.zero : !job
  llvm.return %none : !job
}
llvm.mlir.global internal @loom_pool_seats(0 : i64) {alignment = 128} : i64
llvm.mlir.global internal @loom_pool_claims(0 : i64) {alignment = 128} : i64
llvm.mlir.global internal @loom_pool_seats_returned(0 : i64) {alignment = 128} : i64
llvm.mlir.global internal @loom_pool_sleepers(0 : i64) {alignment = 128} : i64

// Calls function(context, chunk) for each chunk, on at most `wanted` threads.
llvm.func @loom_parallel(%function: !llvm.ptr, %context: !llvm.ptr, %chunks: i64, %wanted: i64) {
  %zero = llvm.mlir.constant(0 : i64) : i64
  %one = llvm.mlir.constant(1 : i64) : i64
  %busy = llvm.mlir.addressof @loom_pool_busy : !llvm.ptr
  %limit_address = llvm.mlir.addressof @loom_pool_limit : !llvm.ptr
  %limit = llvm.load %limit_address atomic monotonic {alignment = 8} : !llvm.ptr -> i64
  %threads = llvm.intr.smin(%wanted, %limit) : (i64, i64) -> i64
  %is_small = llvm.icmp "sle" %threads, %one : i64
  llvm.cond_br %is_small, ^alone(%zero : i64), ^claim
^claim:
  %was_busy = llvm.atomicrmw xchg %busy, %one acquire : !llvm.ptr, i64
  %is_free = llvm.icmp "eq" %was_busy, %zero : i64
  llvm.cond_br %is_free, ^share, ^alone(%zero : i64)
^share:
  %empty = llvm.mlir.poison : !job
  %with_function = llvm.insertvalue %function, %empty[0] : !job
  %with_context = llvm.insertvalue %context, %with_function[1] : !job
  %job = llvm.insertvalue %chunks, %with_context[2] : !job
  %board = llvm.mlir.addressof @loom_pool_job : !llvm.ptr
  llvm.store %job, %board : !job, !llvm.ptr
  %helpers = llvm.sub %threads, %one : i64
  llvm.call @loom_pool_hire(%helpers) : (i64) -> ()
  llvm.call @loom_pool_share(%helpers) : (i64) -> ()
  llvm.store %zero, %busy atomic release {alignment = 8} : i64, !llvm.ptr
  llvm.return
^alone(%chunk: i64):
  %remains = llvm.icmp "slt" %chunk, %chunks : i64
  llvm.cond_br %remains, ^run, ^done
^run:
  llvm.call %function(%context, %chunk) : !llvm.ptr, (!llvm.ptr, i64) -> ()
  %next = llvm.add %chunk, %one : i64
  llvm.br ^alone(%next : i64)
^done:
  llvm.return
}

// Offers seats for the published job, joins in, and returns when the job is done.
llvm.func internal @loom_pool_share(%offered: i64) {
  %zero = llvm.mlir.constant(0 : i64) : i64
  %seats = llvm.mlir.addressof @loom_pool_seats : !llvm.ptr
  %claims = llvm.mlir.addressof @loom_pool_claims : !llvm.ptr
  %seats_returned = llvm.mlir.addressof @loom_pool_seats_returned : !llvm.ptr
  %sleepers = llvm.mlir.addressof @loom_pool_sleepers : !llvm.ptr
  llvm.store %zero, %claims atomic monotonic {alignment = 8} : i64, !llvm.ptr
  llvm.store %zero, %seats_returned atomic monotonic {alignment = 8} : i64, !llvm.ptr
  llvm.store %offered, %seats atomic seq_cst {alignment = 8} : i64, !llvm.ptr
  %asleep = llvm.load %sleepers atomic seq_cst {alignment = 8} : !llvm.ptr -> i64
  %to_wake = llvm.intr.smin(%asleep, %offered) : (i64, i64) -> i64
  llvm.call @loom_pool_wake(%to_wake) : (i64) -> ()
  %from_back = llvm.mlir.constant(false) : i1
  llvm.call @loom_pool_run_chunks(%from_back) : (i1) -> ()
  %untaken = llvm.atomicrmw xchg %seats, %zero seq_cst : !llvm.ptr, i64
  %taken = llvm.sub %offered, %untaken : i64
  llvm.br ^check
^check:
  %returned = llvm.load %seats_returned atomic acquire {alignment = 8} : !llvm.ptr -> i64
  %is_done = llvm.icmp "eq" %returned, %taken : i64
  llvm.cond_br %is_done, ^done, ^wait
^wait:
  llvm.call @loom_pool_await_change(%seats_returned, %returned) : (!llvm.ptr, i64) -> ()
  llvm.br ^check
^done:
  llvm.return
}

// The caller takes chunks from the front, workers with odd seats from the back. Two
// threads then meet wherever their speeds put them, and each finds its part still in its cache
// at the next call. One word counts both ends: the front in its low half, the back in its high one.
llvm.func internal @loom_pool_run_chunks(%from_back: i1) {
  %one = llvm.mlir.constant(1 : i64) : i64
  %half = llvm.mlir.constant(32 : i64) : i64
  %high_one = llvm.mlir.constant(0x100000000 : i64) : i64
  %low_half = llvm.mlir.constant(0xFFFFFFFF : i64) : i64
  %claims = llvm.mlir.addressof @loom_pool_claims : !llvm.ptr
  %board = llvm.mlir.addressof @loom_pool_job : !llvm.ptr
  %job = llvm.load %board : !llvm.ptr -> !job
  %function = llvm.extractvalue %job[0] : !job
  %context = llvm.extractvalue %job[1] : !job
  %chunks = llvm.extractvalue %job[2] : !job
  %last = llvm.sub %chunks, %one : i64
  %claim = llvm.select %from_back, %high_one, %one : i1, i64
  llvm.br ^claim
^claim:
  %both = llvm.atomicrmw add %claims, %claim monotonic : !llvm.ptr, i64
  %front = llvm.and %both, %low_half : i64
  %back = llvm.lshr %both, %half : i64
  %claimed = llvm.add %front, %back : i64
  %exists = llvm.icmp "slt" %claimed, %chunks : i64
  llvm.cond_br %exists, ^run, ^done
^run:
  %rearmost = llvm.sub %last, %back : i64
  %chunk = llvm.select %from_back, %rearmost, %front : i1, i64
  llvm.call %function(%context, %chunk) : !llvm.ptr, (!llvm.ptr, i64) -> ()
  llvm.br ^claim
^done:
  llvm.return
}

// Spins for a few microseconds, then yields, which gives the core away if another process wants it.
llvm.func internal @loom_pool_await_change(%address: !llvm.ptr, %old: i64) {
  %zero = llvm.mlir.constant(0 : i64) : i64
  %one = llvm.mlir.constant(1 : i64) : i64
  %spins = llvm.mlir.constant(20000 : i64) : i64
  llvm.br ^look(%spins : i64)
^look(%left: i64):
  %now = llvm.load %address atomic monotonic {alignment = 8} : !llvm.ptr -> i64
  %is_same = llvm.icmp "eq" %now, %old : i64
  llvm.cond_br %is_same, ^count, ^done
^count:
  %fewer = llvm.sub %left, %one : i64
  %is_patient = llvm.icmp "sgt" %fewer, %zero : i64
  llvm.cond_br %is_patient, ^look(%fewer : i64), ^yield
^yield:
  %0 = llvm.call @sched_yield() : () -> i32
  llvm.br ^done
^done:
  llvm.return
}

// After a job a worker polls for about a fifth of a millisecond, then sleeps.
llvm.func internal @loom_pool_worker(%unused: !llvm.ptr) -> !llvm.ptr {
  %zero = llvm.mlir.constant(0 : i64) : i64
  %one = llvm.mlir.constant(1 : i64) : i64
  %polls = llvm.mlir.constant(20 : i64) : i64
  %seats = llvm.mlir.addressof @loom_pool_seats : !llvm.ptr
  %seats_returned = llvm.mlir.addressof @loom_pool_seats_returned : !llvm.ptr
  %sleepers = llvm.mlir.addressof @loom_pool_sleepers : !llvm.ptr
  %stopping = llvm.mlir.addressof @loom_pool_stopping : !llvm.ptr
  %alarm = llvm.mlir.addressof @loom_pool_alarm : !llvm.ptr
  llvm.br ^look(%polls : i64)
^look(%patience: i64):
  %free = llvm.load %seats atomic monotonic {alignment = 8} : !llvm.ptr -> i64
  %is_wanted = llvm.icmp "sgt" %free, %zero : i64
  llvm.cond_br %is_wanted, ^sit, ^idle
^sit:
  %fewer = llvm.sub %free, %one : i64
  %attempt = llvm.cmpxchg %seats, %free, %fewer acquire monotonic : !llvm.ptr, i64
  %is_seated = llvm.extractvalue %attempt[1] : !llvm.struct<(i64, i1)>
  llvm.cond_br %is_seated, ^work, ^look(%patience : i64)
^work:
  %is_odd = llvm.trunc %free : i64 to i1
  llvm.call @loom_pool_run_chunks(%is_odd) : (i1) -> ()
  %0 = llvm.atomicrmw add %seats_returned, %one release : !llvm.ptr, i64
  llvm.br ^look(%polls : i64)
^idle:
  %is_patient = llvm.icmp "sgt" %patience, %zero : i64
  llvm.cond_br %is_patient, ^poll, ^lie_down
^poll:
  llvm.call @loom_pool_await_change(%seats, %zero) : (!llvm.ptr, i64) -> ()
  %less = llvm.sub %patience, %one : i64
  llvm.br ^look(%less : i64)
^lie_down:
  // Either the caller sees this sleeper, or the sleeper sees the caller's seats.
  %2 = llvm.atomicrmw add %sleepers, %one seq_cst : !llvm.ptr, i64
  %late = llvm.load %seats atomic seq_cst {alignment = 8} : !llvm.ptr -> i64
  %is_wanted_after_all = llvm.icmp "sgt" %late, %zero : i64
  llvm.cond_br %is_wanted_after_all, ^get_up, ^sleep
^sleep:
  %3 = llvm.call @sem_wait(%alarm) : (!llvm.ptr) -> i32
  llvm.br ^get_up
^get_up:
  %4 = llvm.atomicrmw sub %sleepers, %one seq_cst : !llvm.ptr, i64
  %stop = llvm.load %stopping atomic acquire {alignment = 8} : !llvm.ptr -> i64
  %goes_on = llvm.icmp "eq" %stop, %zero : i64
  llvm.cond_br %goes_on, ^look(%polls : i64), ^leave
^leave:
  llvm.return %unused : !llvm.ptr
}

// Starts workers until there are `wanted`, the table is full, or the system refuses.
llvm.func internal @loom_pool_hire(%wanted: i64) {
  %zero = llvm.mlir.constant(0 : i64) : i64
  %one = llvm.mlir.constant(1 : i64) : i64
  %capacity = llvm.mlir.constant(1024 : i64) : i64
  %none = llvm.mlir.constant(0 : i32) : i32
  %null = llvm.mlir.zero : !llvm.ptr
  %workers = llvm.mlir.addressof @loom_pool_workers : !llvm.ptr
  %threads = llvm.mlir.addressof @loom_pool_threads : !llvm.ptr
  %alarm = llvm.mlir.addressof @loom_pool_alarm : !llvm.ptr
  %worker = llvm.mlir.addressof @loom_pool_worker : !llvm.ptr
  %goal = llvm.intr.smin(%wanted, %capacity) : (i64, i64) -> i64
  %before = llvm.load %workers : !llvm.ptr -> i64
  %is_first = llvm.icmp "eq" %before, %zero : i64
  llvm.cond_br %is_first, ^set_up, ^count(%before : i64)
^set_up:
  %0 = llvm.call @sem_init(%alarm, %none, %none) : (!llvm.ptr, i32, i32) -> i32
  llvm.br ^count(%zero : i64)
^count(%hired: i64):
  %is_short = llvm.icmp "slt" %hired, %goal : i64
  llvm.cond_br %is_short, ^start, ^done
^start:
  %slot = llvm.getelementptr %threads[%hired] : (!llvm.ptr, i64) -> !llvm.ptr, i64
  %status = llvm.call @pthread_create(%slot, %null, %worker, %null)
      : (!llvm.ptr, !llvm.ptr, !llvm.ptr, !llvm.ptr) -> i32
  %has_started = llvm.icmp "eq" %status, %none : i32
  %more = llvm.add %hired, %one : i64
  llvm.cond_br %has_started, ^count(%more : i64), ^done
^done:
  llvm.store %hired, %workers : i64, !llvm.ptr
  llvm.return
}

llvm.func internal @loom_pool_wake(%count: i64) {
  %zero = llvm.mlir.constant(0 : i64) : i64
  %one = llvm.mlir.constant(1 : i64) : i64
  %alarm = llvm.mlir.addressof @loom_pool_alarm : !llvm.ptr
  llvm.br ^count(%count : i64)
^count(%left: i64):
  %remains = llvm.icmp "sgt" %left, %zero : i64
  llvm.cond_br %remains, ^post, ^done
^post:
  %0 = llvm.call @sem_post(%alarm) : (!llvm.ptr) -> i32
  %fewer = llvm.sub %left, %one : i64
  llvm.br ^count(%fewer : i64)
^done:
  llvm.return
}

// The most threads of any later job.
llvm.func @loom_pool_set_limit(%threads: i64) {
  %limit = llvm.mlir.addressof @loom_pool_limit : !llvm.ptr
  llvm.store %threads, %limit atomic monotonic {alignment = 8} : i64, !llvm.ptr
  llvm.return
}

// For the child of a fork, which has none of the workers: the next job hires new ones.
llvm.func @loom_pool_reset() {
  %zero = llvm.mlir.constant(0 : i64) : i64
  %workers = llvm.mlir.addressof @loom_pool_workers : !llvm.ptr
  %sleepers = llvm.mlir.addressof @loom_pool_sleepers : !llvm.ptr
  %seats = llvm.mlir.addressof @loom_pool_seats : !llvm.ptr
  %busy = llvm.mlir.addressof @loom_pool_busy : !llvm.ptr
  llvm.store %zero, %workers : i64, !llvm.ptr
  llvm.store %zero, %sleepers : i64, !llvm.ptr
  llvm.store %zero, %seats : i64, !llvm.ptr
  llvm.store %zero, %busy : i64, !llvm.ptr
  llvm.return
}

// The workers must be gone before the code that they run is unloaded.
llvm.mlir.global_dtors dtors = [@loom_pool_stop], priorities = [0 : i32], data = [#llvm.zero]

llvm.func @loom_pool_stop() {
  %zero = llvm.mlir.constant(0 : i64) : i64
  %one = llvm.mlir.constant(1 : i64) : i64
  %null = llvm.mlir.zero : !llvm.ptr
  %workers = llvm.mlir.addressof @loom_pool_workers : !llvm.ptr
  %threads = llvm.mlir.addressof @loom_pool_threads : !llvm.ptr
  %stopping = llvm.mlir.addressof @loom_pool_stopping : !llvm.ptr
  %count = llvm.load %workers : !llvm.ptr -> i64
  llvm.store %one, %stopping atomic release {alignment = 8} : i64, !llvm.ptr
  llvm.call @loom_pool_wake(%count) : (i64) -> ()
  llvm.br ^count(%zero : i64)
^count(%joined: i64):
  %remains = llvm.icmp "slt" %joined, %count : i64
  llvm.cond_br %remains, ^join, ^done
^join:
  %slot = llvm.getelementptr %threads[%joined] : (!llvm.ptr, i64) -> !llvm.ptr, i64
  %thread = llvm.load %slot : !llvm.ptr -> i64
  %0 = llvm.call @pthread_join(%thread, %null) : (i64, !llvm.ptr) -> i32
  %next = llvm.add %joined, %one : i64
  llvm.br ^count(%next : i64)
^done:
  llvm.store %zero, %workers : i64, !llvm.ptr
  llvm.return
}
