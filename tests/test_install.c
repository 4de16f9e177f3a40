/* A stranger's way in: from an archive or a git URL to an installed kiln, and from their own build
 * to its files. Everything after the installation runs with the source tree gone. */
#include "support/support.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char *top, *prefix;
static Captured pip_install;

/* Runs in `directory`, below the scratch directory. */
static Captured shell_in(const char *directory, const char *script)
{
    return CAPTURE("bash", "-euc", format_text(test_context(), "cd \"$1\"\n%s", script), "bash",
                   directory);
}

static const char *run_in(const char *directory, const char *script)
{
    return output_of(shell_in(directory, script));
}

static const char *run(const char *script)
{
    return run_in(".", script);
}

static void prepend(const char *variable, const char *directory)
{
    const char *old = getenv(variable);
    setenv(
        variable,
        format_text(test_context(), "%s/%s%s%s", prefix, directory, old ? ":" : "", old ? old : ""),
        1);
}

/* The working tree may have changes, or be no repository, so it is committed to a new one. */
static void publish(void)
{
    setenv("TREE", source_path("."), 1);
    run("export GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_NOSYSTEM=1\n"
        "git init -q --bare origin.git\n"
        "git --git-dir=origin.git --work-tree=\"$TREE\" add -A\n"
        "git --git-dir=origin.git --work-tree=\"$TREE\" -c user.name=test "
        "-c user.email=test@example.invalid commit -qm 'The working tree'");
}

static int install(void **state)
{
    (void)state;
    top = getcwd(NEW_ARRAY(test_context(), char, 4096), 4096);
    prefix = format_text(test_context(), "%s/prefix", top);
    publish();
    run("git clone -q \"file://$PWD/origin.git\" clone\n"
        "meson setup packing clone -Dtests=disabled\n"
        "meson dist -C packing --no-tests --formats gztar\n"
        "mkdir 'the archive'\n"
        "tar -xf packing/meson-dist/kiln-" KILN_VERSION
        ".tar.gz -C 'the archive' --strip-components 1\n"
        "diff -r -x .git clone 'the archive'");

    /* The two trees are the same, so one build speaks for both. It cannot find cmocka. */
    put_file("pkg-config",
             "#!/bin/sh\ncase \"$*\" in *cmocka*) exit 1 ;; esac\nexec pkg-config \"$@\"\n");
    run("chmod +x pkg-config\n"
        "PKG_CONFIG=$PWD/pkg-config CMAKE=false meson setup build 'the archive' "
        "--prefix \"$PWD/prefix\" --libdir lib --buildtype plain\n"
        "meson install -C build\n"
        "cp build/compile_commands.json .");

    /* With the same Meson and build directory, pip has nothing to compile. */
    pip_install = shell_in(".", "python3 -m venv environment\n"
                                "MESON=$(command -v meson) environment/bin/pip install "
                                "--config-settings build-dir=\"$PWD/build\" "
                                "--config-settings setup-args=-Dbuildtype=plain './the archive'");
    run("rm -rf origin.git clone packing 'the archive' build");
    prepend("PATH", "bin");
    prepend("PKG_CONFIG_PATH", "lib/pkgconfig");
    return 0;
}

static void exactly_these_files_are_installed(void **state)
{
    (void)state;
    assert_string_equal(run_in(prefix, "find . ! -type d | LC_ALL=C sort"),
                        "./bin/kiln\n"
                        "./include/kiln/kiln.h\n"
                        "./lib/libkiln.so\n"
                        "./lib/libkiln.so.0\n"
                        "./lib/libkiln.so." KILN_VERSION "\n"
                        "./lib/pkgconfig/kiln.pc\n"
                        "./share/bash-completion/completions/kiln.bash\n"
                        "./share/fish/vendor_completions.d/kiln.fish\n"
                        "./share/kiln/slurm.sh\n"
                        "./share/kiln/textmate/kiln.tmLanguage.json\n"
                        "./share/kiln/textmate/language-configuration.json\n"
                        "./share/kiln/textmate/package.json\n"
                        "./share/man/man1/kiln.1\n"
                        "./share/vim/vimfiles/ftdetect/kiln.vim\n"
                        "./share/vim/vimfiles/ftplugin/kiln.vim\n"
                        "./share/vim/vimfiles/syntax/kiln.vim\n"
                        "./share/zsh/site-functions/_kiln\n");
    assert_lacks(get_file("compile_commands.json"), "tests/");
    assert_lacks(get_file("compile_commands.json"), "-Werror ");
    assert_lacks(run_in(prefix, "readelf -d bin/kiln"), "libkiln");
}

/* In the order of the overview, so that `tune` leaves records for those after it. */
static void the_example_of_every_command_works(void **state)
{
    (void)state;
    char *names = (char *)run("mkdir examples; kiln --help | awk '/^  / { print $1 }'");
    assert_contains(names, "tune\n");
    for (const char *name; *(name = strsep(&names, "\n"));) {
        const char *help = run(format_text(test_context(), "kiln %s --help", name));
        const char *example = strstr(help, "example: ") + strlen("example: ");
        run_in("examples", format_text(test_context(), "%.*s %s", (int)strcspn(example, "\n"),
                                       example, same_text(name, "tune") ? "--budget 1" : ""));
    }
    assert_contains(get_file("examples/generated/rms_norm_f32.c"),
                    "rms_norm_f32, with T = f32, tuned:");
    assert_contains(get_file("examples/report.html"), "rms_norm");
}

static void pip_installs_the_command_and_the_package(void **state)
{
    (void)state;
    output_of(pip_install);
    assert_contains(run_in("environment", "echo 'fn twice(x) = 2 * x' >twice.kiln\n"
                                          "bin/kiln tune twice.kiln --budget 0.5\n"
                                          "bin/kiln gen twice.kiln -o . && cat twice*.c"),
                    " tuned:");
    assert_contains(run("cat environment/lib/*/site-packages/kiln-*/entry_points.txt"),
                    "[torch_dynamo_backends]\nkiln = kiln_torch:backend\n");
    run("diff -r -x __pycache__ \"$TREE/src/python/kiln_torch\" "
        "environment/lib/*/site-packages/kiln_torch");

    /* The package needs PyTorch, and this module does not. Another kiln is on the PATH. */
    assert_string_equal(run("environment/bin/python -c 'import runpy, sys\n"
                            "print(runpy.run_path(sys.argv[1])[\"find_kiln\"]())' "
                            "\"$PWD\"/environment/lib/*/site-packages/kiln_torch/command.py"),
                        format_text(test_context(), "%s/environment/bin/kiln\n", top));
}

static void the_library_serves_c_and_cxx(void **state)
{
    (void)state;
    assert_string_equal(
        run_in(prefix, "nm -D --defined-only -j lib/libkiln.so | LC_ALL=C sort | xargs"),
        "kiln_error kiln_file_name kiln_file_text kiln_generate kiln_result_free kiln_version\n");
    assert_contains(run_in(prefix, "readelf -d lib/libkiln.so"), "soname: [libkiln.so.0]");
    put_file("user.c", get_file(source_path("docs/examples/libkiln.c")));
    put_file("leaky.kiln", "fn leaky(x, slope = 0.01) = where(x > 0, x, slope * x)");
    const char *expected =
        run("for file in $(kiln gen leaky.kiln --dtype bf16 -t c,cuda -o .); do\n"
            "echo \"==> $file\"; cat $file; done");
    static const char *const compilers[] = {"cc -std=c99", "c++ -std=c++11 -x c++"};
    for (int i = 0; i < COUNT_OF(compilers); i++) {
        run(format_text(
            test_context(),
            "%s -Wall -Wextra -pedantic -Werror user.c -o user $(pkg-config --cflags --libs kiln)",
            compilers[i]));
        assert_string_equal(run("LD_LIBRARY_PATH=prefix/lib ./user"), expected);
    }
}

static void the_library_has_no_state_and_cannot_print_or_exit(void **state)
{
    (void)state;
    const char *imports = run_in(prefix, "nm -D --undefined-only lib/libkiln.so");
    assert_contains(imports, " vsnprintf@");
    static const char *const unwanted[] = {"exit@",    " abort@",  " fork@", " stdout@",
                                           " stderr@", " printf@", " puts@", " getenv@"};
    for (int i = 0; i < COUNT_OF(unwanted); i++)
        assert_lacks(imports, unwanted[i]);
    /* Those left out belong to the compiler's start-up code. */
    assert_string_equal(
        run_in(prefix, "objdump -t lib/libkiln.so | "
                       "awk '/ O \\.(bss|data)\t/ && $NF !~ /^(completed|__)/ { print $NF }'"),
        "");
}

static void the_man_page_has_every_option(void **state)
{
    (void)state;
    need_tool("groff");
    Captured page =
        shell_in(prefix, "groff -man -ww -Tutf8 -rLL=200n -P-cbou share/man/man1/kiln.1");
    assert_string_equal(page.err, "");
    char *lines = (char *)run(
        "for command in $(kiln --help | awk '/^  / { print $1 }'); do\n"
        "kiln $command --help | sed -n 's/^  -.*  //p; s/^example: //p; s/^usage: //p'; done");
    assert_contains(lines, "the CUDA architecture");
    while (lines)
        assert_contains(page.out, strsep(&lines, "\n"));
}

static const struct Completion {
    const char *line, *offered;
} completions[] = {
    {"kiln va", "variants"},          {"kiln gen --dep", "--depfile"},
    {"kiln run hardsw", "hardswish"}, {"kiln gen gelu --dtype bf", "bf16"},
    {"kiln db pru", "prune"},         {"kiln show gelu --stage lo", "loop"},
    {"kiln run gelu --dep", ""},
};

/* `script` prints what the shell offers for the line in $LINE. */
static void assert_completes(const char *shell, const char *script)
{
    need_tool(shell);
    setenv("HOME", top, 1);
    for (int i = 0; i < COUNT_OF(completions); i++) {
        setenv("LINE", completions[i].line, 1);
        const char *offered = output_of(CAPTURE(shell, "-c", script));
        assert_string_equal(copy_text(test_context(), offered, strcspn(offered, "\n")),
                            completions[i].offered);
    }
}

static void bash_completes(void **state)
{
    (void)state;
    assert_completes("bash", "source prefix/share/bash-completion/completions/kiln.bash\n"
                             "COMP_WORDS=($LINE) COMP_CWORD=$((${#COMP_WORDS[@]} - 1))\n"
                             "_kiln; echo \"${COMPREPLY[*]}\"");
}

/* zsh has its completion builtins only inside the line editor, so functions stand in for them. */
static void zsh_completes(void **state)
{
    (void)state;
    assert_completes(
        "zsh", "fpath=(prefix/share/zsh/site-functions); autoload _kiln\n"
               "compset() {}; _files() {}; compadd() { print -r -- ${(M)@[2,-1]:#$words[-1]*} }\n"
               "words=(${=LINE}); CURRENT=$#words; _kiln");
}

static void fish_completes(void **state)
{
    (void)state;
    assert_completes("fish", "source prefix/share/fish/vendor_completions.d/kiln.fish\n"
                             "complete -C $LINE | cut -f 1");
}

/* The example project in a directory with a space, built by `build`; `generated` is its C file. */
static void assert_follows_its_inputs(const char *name, const char *configure, const char *build,
                                      const char *app, const char *generated)
{
    Context *ctx = test_context();
    const char *project = format_text(ctx, "my %s", name);
    output_of(CAPTURE("cp", "-r", source_path("docs/examples/project"), project));
    const char *build_and_run = format_text(ctx, "%s >&2; %s", build, app);
    const char *age = format_text(ctx, "stat -c %%y %s", generated);
    run_in(project, configure);
    assert_string_equal(run_in(project, build_and_run), "-2 3\n");
    const char *first = run_in(project, age);
    run_in(project, build);
    assert_string_equal(run_in(project, age), first);

    run_in(project, "sed -i s/0.5/0.25/ kernels.kiln");
    assert_string_equal(run_in(project, build_and_run), "-1 3\n");

    if (!file_exists("records.jsonl"))
        run_in(project, "kiln tune kernels.kiln --budget 0.5; kiln db export -o ../records.jsonl");
    const char *path = format_text(ctx, "%s/%s", project, generated);
    assert_contains(get_file(path), "untuned");
    run_in(project, "cat ../records.jsonl >tuning.jsonl");
    assert_string_equal(run_in(project, build_and_run), "-1 3\n");
    assert_lacks(get_file(path), "untuned");
}

static void meson_calls_kiln(void **state)
{
    (void)state;
    assert_follows_its_inputs("meson", "meson setup build", "ninja -C build", "build/app",
                              "build/kernels.c");
}

static void cmake_calls_kiln(void **state)
{
    (void)state;
    need_tool("cmake");
    need_tool("make");
    assert_follows_its_inputs("cmake", "cmake -B build -G 'Unix Makefiles'", "cmake --build build",
                              "build/app", "build/kernels.c");
}

static void make_calls_kiln_and_checks_what_is_committed(void **state)
{
    (void)state;
    need_tool("make");
    assert_follows_its_inputs("make", "", "make", "./app", "generated/kernels.c");
    run_in("my make", "make check");
    Captured stale = shell_in("my make", "sed -i 's/x > 0/x >= 0/' kernels.kiln; make check");
    assert_refused(stale, 2, "stale");
    Captured behind = shell_in("my make", ": >tuning.jsonl; make check");
    assert_int_equal(behind.status, 2);
    assert_contains(behind.out, "\ngenerated/kernels.c\n");
}

int main(void)
{
    support_start();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(exactly_these_files_are_installed),
        cmocka_unit_test(the_example_of_every_command_works),
        cmocka_unit_test(pip_installs_the_command_and_the_package),
        cmocka_unit_test(the_library_serves_c_and_cxx),
        cmocka_unit_test(the_library_has_no_state_and_cannot_print_or_exit),
        cmocka_unit_test(the_man_page_has_every_option),
        cmocka_unit_test(bash_completes),
        cmocka_unit_test(zsh_completes),
        cmocka_unit_test(fish_completes),
        cmocka_unit_test(meson_calls_kiln),
        cmocka_unit_test(cmake_calls_kiln),
        cmocka_unit_test(make_calls_kiln_and_checks_what_is_committed),
    };
    return cmocka_run_group_tests(tests, install, NULL);
}
