// Tries one operation and prints "ok" or the name of its errno. The tests run it inside a cell and
// outside. It is C so that it can make raw system calls, and it touches only what it is given.
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/openat2.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/msg.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/sem.h>
#include <sys/shm.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <sys/xattr.h>
#include <time.h>
#include <unistd.h>

#define IS(name) (strcmp(operation, name) == 0)
#define UNKNOWN (-2)
#define MIB (1L << 20)

static const char *operation;
static char *first, *second;
static char **rest;

static int readable(void) { return open(first, O_RDONLY); }

static long on_files(void) {
  if (IS("read")) return readable();
  if (IS("list")) return opendir(first) ? 0 : -1;
  if (IS("stat")) return stat(first, &(struct stat){0});
  if (IS("append")) return open(first, O_WRONLY | O_APPEND);
  if (IS("create-temporary")) return chdir(getenv("TMPDIR")) ? -1 : creat("file", 0600);
  if (IS("nest")) {
    if (chdir(getenv("TMPDIR")) || symlink(second, "link")) return -1;
    for (int depth = atoi(first); depth > 0; depth--)
      if (mkdir("0", 0700) || mkdir("shut", 0) || chdir("0")) return -1;
    return 0;
  }
  if (IS("create")) {
    int file = open(first, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    return file < 0 ? -1 : write(file, "made", 4);
  }
  if (IS("create-setuid")) return open(first, O_WRONLY | O_CREAT, 04755);
  if (IS("mkdir")) return mkdir(first, 0700);
  if (IS("rmdir")) return rmdir(first);
  if (IS("mkfifo")) return mkfifo(first, 0600);
  if (IS("unlink")) return unlink(first);
  if (IS("rename")) return rename(first, second);
  if (IS("link")) return link(first, second);
  if (IS("symlink")) return symlink(first, second);
  if (IS("truncate")) return truncate(first, 0);
  if (IS("open-truncate")) return open(first, O_RDONLY | O_TRUNC);
  if (IS("open-mode-3")) return open(first, O_ACCMODE | O_TRUNC);
  if (IS("openat2")) {
    struct open_how how = {.flags = O_RDONLY | O_TRUNC};
    return syscall(SYS_openat2, AT_FDCWD, first, &how, sizeof how);
  }
  if (IS("chmod")) return chmod(first, 0604);
  if (IS("chmod-setuid")) return chmod(first, 04755);
  if (IS("fchmod")) return fchmod(readable(), 0604);
  if (IS("fchmodat")) return syscall(SYS_fchmodat, AT_FDCWD, first, 0604);
  if (IS("utime")) return utimensat(AT_FDCWD, first, (struct timespec[2]){{1, 0}, {1, 0}}, 0);
  if (IS("futime")) return futimens(readable(), (struct timespec[2]){{1, 0}, {1, 0}});
  if (IS("chown")) return chown(first, getuid(), getgid());
  if (IS("fchown")) return fchown(readable(), getuid(), getgid());
  if (IS("setxattr")) return setxattr(first, "user.probe", "1", 1, 0);
  if (IS("fsetxattr")) return fsetxattr(readable(), "user.probe", "1", 1, 0);
  if (IS("removexattr")) return removexattr(first, "user.probe");
  if (IS("file-flags")) return ioctl(readable(), _IOR('f', 1, long), &(long){0});
  if (IS("flock")) return flock(readable(), LOCK_EX);
  if (IS("posix-lock")) return fcntl(readable(), F_SETLK, &(struct flock){.l_type = F_RDLCK});
  if (IS("ofd-lock")) return fcntl(readable(), F_OFD_SETLK, &(struct flock){.l_type = F_RDLCK});
  if (IS("lease")) return fcntl(readable(), F_SETLEASE, F_RDLCK);
  if (IS("inotify")) return inotify_init1(0);
  if (IS("reserve-disk")) return fallocate(open(first, O_WRONLY | O_CREAT, 0600), FALLOC_FL_KEEP_SIZE, 0, MIB);
  if (IS("window-size")) return ioctl(readable(), TIOCGWINSZ, &(struct winsize){0});
  // A lease holds up whoever opens the first file, until the other two have changed places.
  if (IS("swap-when-opened")) {
    sigset_t opened;
    sigemptyset(&opened), sigaddset(&opened, SIGIO), sigprocmask(SIG_BLOCK, &opened, NULL);
    if (fcntl(readable(), F_SETLEASE, F_WRLCK)) return -1;
    prctl(PR_SET_NAME, "holding");
    if (sigtimedwait(&opened, NULL, &(struct timespec){300, 0}) < 0) return -1;
    return renameat2(AT_FDCWD, second, AT_FDCWD, rest[0], RENAME_EXCHANGE);
  }
  // Standard output is a pipe, so unconfined this fails with ENOTTY and types nothing.
  if (IS("tiocsti")) return ioctl(STDOUT_FILENO, TIOCSTI, "x");
  return UNKNOWN;
}

static struct sockaddr_in loopback(void) {
  return (struct sockaddr_in){.sin_family = AF_INET, .sin_port = htons(atoi(first)), .sin_addr = {htonl(INADDR_LOOPBACK)}};
}

static int connect_unix(int abstract) {
  struct sockaddr_un address = {.sun_family = AF_UNIX};
  size_t length = strnlen(first, sizeof address.sun_path - 2);
  memcpy(address.sun_path + abstract, first, length);
  int fd = socket(AF_UNIX, SOCK_STREAM, 0);
  socklen_t size = offsetof(struct sockaddr_un, sun_path) + length + 1;
  return fd < 0 || connect(fd, (void *)&address, size) < 0 ? -1 : fd;
}

static long on_sockets(void) {
  struct sockaddr_in address = loopback();
  int fd, pair[2];
  if (IS("unix")) return connect_unix(0);
  if (IS("abstract")) return connect_unix(1);
  // A gRPC server speaks first, unless it has hung up on its peer.
  if (IS("greeted")) return (fd = connect_unix(0)) < 0 ? -1 : read(fd, pair, 1) == 1 ? 0 : (errno = ECONNRESET, -1);
  if (IS("bind-tcp")) return bind(socket(AF_INET, SOCK_STREAM, 0), (void *)&address, sizeof address);
  if (IS("bind-udp")) return bind(socket(AF_INET, SOCK_DGRAM, 0), (void *)&address, sizeof address);
  if (IS("bind-unix")) {
    struct sockaddr_un name = {.sun_family = AF_UNIX};
    memcpy(name.sun_path, first, strnlen(first, sizeof name.sun_path - 1));
    return bind(socket(AF_UNIX, SOCK_STREAM, 0), (void *)&name, sizeof name);
  }
  if (IS("stream-pair")) return socketpair(AF_UNIX, SOCK_STREAM, 0, pair);
  if (IS("datagram-pair")) return socketpair(AF_UNIX, SOCK_DGRAM, 0, pair);
  if (IS("mptcp")) return socket(AF_INET, SOCK_STREAM, IPPROTO_MPTCP);
  if (IS("netlink")) return socket(AF_NETLINK, SOCK_RAW, 0);
  if (IS("vsock")) return socket(AF_VSOCK, SOCK_STREAM, 0);
  if (IS("packet")) return socket(AF_PACKET, SOCK_DGRAM, 0);
  if (IS("udp")) return (fd = socket(AF_INET, SOCK_DGRAM, 0)) < 0 ? -1 : connect(fd, (void *)&address, sizeof address);
  if (!IS("tcp") && !IS("fast-open") && !IS("listen")) return UNKNOWN;
  if ((fd = socket(AF_INET, SOCK_STREAM, 0)) < 0) return -1;
  if (IS("tcp")) return connect(fd, (void *)&address, sizeof address);
  if (IS("fast-open")) return sendto(fd, "x", 1, MSG_FASTOPEN, (void *)&address, sizeof address);
  // Stay on loopback where binding is allowed. Where it is not, listen would bind by itself.
  (void)!bind(fd, (void *)&address, sizeof address);
  return listen(fd, 1);
}

static void *idle(void *unused) {
  for (;;) pause();
  return unused;
}

static long start_thread(void) {
  pthread_t thread;
  pthread_attr_t small;
  pthread_attr_init(&small);
  pthread_attr_setstacksize(&small, MIB / 4);
  return (errno = pthread_create(&thread, &small, idle, NULL)) ? -1 : 0;
}

// The child exits at once; the parent gets the result.
static long child_exits(long pid) {
  if (pid == 0) _exit(0);
  return pid;
}

static long on_processes(void) {
  pid_t other = atoi(first);
  cpu_set_t cpus;
  sched_getaffinity(0, sizeof cpus, &cpus);
  if (IS("thread")) return start_thread();
  if (IS("fork")) return child_exits(fork());
  if (IS("clone-sibling")) return child_exits(syscall(SYS_clone, CLONE_PARENT | SIGCHLD, 0, 0, 0, 0));
  if (IS("clone-namespace")) return child_exits(syscall(SYS_clone, CLONE_NEWUSER | SIGCHLD, 0, 0, 0, 0));
  if (IS("clone3")) return syscall(SYS_clone3, NULL, 0);
  if (IS("unshare")) return unshare(CLONE_NEWUSER);
  if (IS("setns")) return setns(-1, 0);
  if (IS("mount")) return syscall(SYS_mount, NULL, NULL, NULL, 0, NULL);
  if (IS("execute")) return execv(first, (char *[]){first, "stat", "/", NULL});
  if (IS("memfd")) return memfd_create("probe", 0);
  if (IS("signal")) return kill(other, 0);
  if (IS("signal-thread")) return syscall(SYS_tgkill, other, other, 0);
  if (IS("signal-tkill")) return syscall(SYS_tkill, other, 0);
  if (IS("signal-queue")) return sigqueue(other, 0, (union sigval){0});
  if (IS("signal-owner")) return fcntl(STDOUT_FILENO, F_SETOWN, other);
  if (IS("signal-itself")) return kill(getpid(), 0);
  if (IS("signal-child")) {
    pid_t child = fork();
    if (child == 0) idle(NULL);
    return child < 0 ? -1 : kill(child, SIGKILL);
  }
  if (IS("pidfd")) return syscall(SYS_pidfd_open, other, 0);
  if (IS("prlimit")) return prlimit(other, RLIMIT_CORE, &(struct rlimit){0, 0}, NULL);
  if (IS("own-limit")) return prlimit(0, RLIMIT_NOFILE, &(struct rlimit){64, 64}, NULL);
  if (IS("priority")) return setpriority(PRIO_PROCESS, other, 19);
  if (IS("affinity")) return sched_setaffinity(other, sizeof cpus, &cpus);
  if (IS("scheduler")) return sched_setscheduler(other, SCHED_BATCH, &(struct sched_param){0});
  if (IS("ptrace")) return ptrace(PTRACE_PEEKUSER, other, 0, 0);
  if (IS("read-memory")) return process_vm_readv(other, NULL, 0, NULL, 0, 0);
  if (IS("setsid")) return setsid();
  if (IS("setpgid")) return setpgid(0, 0);
  if (IS("outlive-launcher")) return prctl(PR_SET_PDEATHSIG, 0);
  return UNKNOWN;
}

static long map(int flags) { return mmap(NULL, MIB, PROT_READ | PROT_WRITE, MAP_ANONYMOUS | flags, -1, 0) == MAP_FAILED ? -1 : 0; }

// Each of these has arguments that the kernel rejects, so unconfined it changes nothing.
static long on_the_kernel(void) {
  if (IS("shared-memory")) return map(MAP_SHARED);
  if (IS("stack-memory")) return map(MAP_PRIVATE | MAP_GROWSDOWN);
  if (IS("sysv-memory")) return shmget(IPC_PRIVATE, 0, 0);
  if (IS("sysv-semaphore")) return semget(IPC_PRIVATE, -1, 0);
  if (IS("sysv-queue")) return msgctl(-1, IPC_STAT, NULL);
  if (IS("keyctl")) return syscall(SYS_keyctl, -1, 0, 0, 0, 0);
  if (IS("add-key")) return syscall(SYS_add_key, NULL, NULL, NULL, 0, 0);
  if (IS("bpf")) return syscall(SYS_bpf, -1, NULL, 0);
  if (IS("io-uring")) return syscall(SYS_io_uring_setup, 0, NULL);
  if (IS("perf")) return syscall(SYS_perf_event_open, NULL, 0, -1, -1, -1);
  if (IS("userfaultfd")) return syscall(SYS_userfaultfd, -1);
  return UNKNOWN;
}

static void fill(int mebibytes, int then_protect) {
  for (int taken = 0; taken < mebibytes; taken++) {
    char *block = mmap(NULL, MIB, PROT_READ | PROT_WRITE, MAP_ANONYMOUS | MAP_PRIVATE, -1, 0);
    if (block == MAP_FAILED) {
      fputs("out of memory\n", stderr);
      abort();
    }
    memset(block, 1, MIB);
    if (then_protect) mprotect(block, MIB, PROT_READ);
  }
}

// Ways to meet a limit, or to stay behind. Each is bounded by its first argument or by an alarm.
static long misbehave(void) {
  static char block[1 << 16];
  int count = atoi(first);
  alarm(300);
  if (IS("idle")) idle(NULL);
  if (IS("await-signal")) {
    sigset_t term;
    sigemptyset(&term), sigaddset(&term, SIGTERM), sigprocmask(SIG_BLOCK, &term, NULL);
    prctl(PR_SET_NAME, "waiting");
    return sigwaitinfo(&term, NULL);
  }
  if (IS("spin")) for (volatile int turns = 0;; turns = !turns) {}
  if (IS("hog")) return fill(count, 0), 0;
  if (IS("hog-read-only")) {
    // Its first thread ends, and with it what /proc/PID/status says of memory.
    start_thread();
    fill(count, 1);
    syscall(SYS_exit, 0);
  }
  if (IS("spin-in-turns"))
    while (count-- > 0) {
      if (fork() > 0) {
        wait(NULL);
        continue;
      }
      while (clock() < CLOCKS_PER_SEC / 2) {}
      _exit(0);
    }
  if (IS("spin-in-turns")) return 0;
  if (IS("threads")) {
    while (count-- > 0) start_thread();
    idle(NULL);
  }
  if (IS("children") || IS("abandon")) {
    while (count-- > 0)
      if (fork() == 0) {
        alarm(300);
        signal(SIGTERM, SIG_IGN);
        setsid();
        setpgid(0, 0);
        prctl(PR_SET_NAME, "stray");
        idle(NULL);
      }
    return IS("abandon") ? 0 : (long)idle(NULL);
  }
  if (!IS("big-file") && !IS("stdout") && !IS("stderr")) return UNKNOWN;
  int fd = IS("stdout") ? STDOUT_FILENO : IS("stderr") ? STDERR_FILENO : open(second, O_WRONLY | O_CREAT, 0600);
  memset(block, 'x', sizeof block);
  for (long left = count * MIB; left > 0; left -= sizeof block)
    if (write(fd, block, sizeof block) < 0) return -1;
  return 0;
}

// Prints what this process holds, for the test to judge.
static void describe(void) {
  extern char **environ;
  if (IS("environment")) for (char **variable = environ; *variable; variable++) puts(*variable);
  if (IS("descriptors")) for (int fd = 0; fd < 4096; fd++) if (fcntl(fd, F_GETFD) >= 0) printf("%d\n", fd);
  if (IS("environment") || IS("descriptors")) exit(0);
}

// `without NUMBER ERRNO PROGRAM...` runs a program for which one system call fails.
static long without(void) {
  struct sock_filter steps[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, atoi(first), 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | atoi(second)),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  };
  struct sock_fprog filter = {sizeof steps / sizeof *steps, steps};
  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter)) return -1;
  return execv(rest[0], rest);
}

// `syscall NUMBER ARGUMENT...` makes any call whose arguments are numbers. Those left out are zero.
static long by_number(char **words) {
  unsigned long n[7] = {0};
  for (int index = 0; index < 7 && words[index]; index++) n[index] = strtoul(words[index], NULL, 10);
  return syscall(n[0], n[1], n[2], n[3], n[4], n[5], n[6]);
}

int main(int count, char **arguments) {
  operation = count > 1 ? arguments[1] : "";
  first = count > 2 ? arguments[2] : "0";
  second = count > 3 ? arguments[3] : "0";
  rest = arguments + 4;
  describe();
  long result = IS("without") && count > 4 ? without() : IS("syscall") ? by_number(arguments + 2) : UNKNOWN;
  long (*groups[])(void) = {on_files, on_sockets, on_processes, on_the_kernel, misbehave};
  for (size_t group = 0; result == UNKNOWN && group < sizeof groups / sizeof *groups; group++) result = groups[group]();
  if (result == UNKNOWN) return fprintf(stderr, "unknown operation %s\n", operation), 2;
  puts(result < 0 ? strerrorname_np(errno) : "ok");
  return 0;
}
