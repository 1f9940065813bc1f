// The one parallel loop. Threads live for a single call, so a forked child inherits no dead pool.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <functional>
#include <mutex>
#include <thread>

namespace hashldl {

class Workers {
 public:
  using Task = std::function<void(size_t task, size_t worker)>;

  // `poll` runs on the calling thread every few tens of milliseconds, and cancels by throwing.
  explicit Workers(size_t max_threads, std::function<void()> poll = {})
      : max_threads_(max_threads), poll_(std::move(poll)) {}

  // How many threads repay their start-up on a job that one would finish in this time.
  size_t threads_for(double nanoseconds) const;

  // Runs tasks 0 to n_tasks - 1, each on a worker below n_threads. Rethrows the first exception.
  void run(size_t n_tasks, size_t n_threads, const Task& task);

  // Long tasks call this often. It throws once the job is cancelled.
  void check_cancelled();

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr std::chrono::milliseconds kPollInterval{50};

  size_t max_threads_;
  std::function<void()> poll_;
  std::thread::id caller_ = std::this_thread::get_id();
  Clock::time_point last_poll_ = poll_ ? Clock::now() : Clock::time_point();
  std::atomic<bool> cancelled_{false};
};

// Lets the tasks of one run add to a total in their own order, so that its rounding does not depend
// on which thread finishes first. Every task must take its turn.
class Turns {
 public:
  explicit Turns(Workers& workers) : workers_(workers) {}

  void take(size_t task, const std::function<void()>& action);

 private:
  Workers& workers_;
  std::mutex mutex_;
  std::condition_variable passed_;
  size_t next_ = 0;
};

}  // namespace hashldl
