#include "core/parallel.hpp"

#include <algorithm>
#include <future>
#include <system_error>
#include <vector>

namespace hashldl {
namespace {

struct Cancelled {};

constexpr double kNanosecondsPerThread = 100e3;

}  // namespace

size_t Workers::threads_for(double nanoseconds) const {
  return static_cast<size_t>(
      std::max(1.0, std::min(nanoseconds / kNanosecondsPerThread, double(max_threads_))));
}

void Workers::check_cancelled() {
  if (cancelled_.load(std::memory_order_relaxed)) throw Cancelled{};
  if (!poll_ || std::this_thread::get_id() != caller_) return;
  if (Clock::now() - last_poll_ < kPollInterval) return;
  poll_();
  last_poll_ = Clock::now();
}

void Workers::run(size_t n_tasks, size_t n_threads, const Task& task) {
  std::exception_ptr first_error;
  const auto guarded = [&](auto&& action) {
    try {
      action();
    } catch (...) {
      if (!cancelled_.exchange(true)) first_error = std::current_exception();
    }
  };
  std::atomic<size_t> next{0};
  const auto work = [&](size_t worker) {
    guarded([&] {
      for (size_t i = next++; i < n_tasks; i = next++) {
        check_cancelled();
        task(i, worker);
      }
    });
  };

  std::vector<std::future<void>> helpers;
  for (size_t worker = 1; worker < std::min(n_threads, n_tasks); ++worker) {
    try {
      helpers.push_back(std::async(std::launch::async, work, worker));
    } catch (const std::system_error&) {
      break;  // At the process's thread limit, those already started take all the tasks.
    }
  }
  work(0);
  for (const auto& helper : helpers) {
    while (helper.wait_for(kPollInterval) == std::future_status::timeout) {
      guarded([&] { check_cancelled(); });
    }
  }
  cancelled_ = false;  // The caller may recover, and run more.
  if (first_error) std::rethrow_exception(first_error);
}

void Turns::take(size_t task, const std::function<void()>& action) {
  std::unique_lock lock(mutex_);
  while (!passed_.wait_for(lock, std::chrono::milliseconds(10), [&] { return next_ == task; })) {
    workers_.check_cancelled();  // An earlier task may have failed.
  }
  action();
  ++next_;
  passed_.notify_all();
}

}  // namespace hashldl
