"""Fetches Kafka with Maven and compiles the sample application, both into a cache."""

import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

BROKER = "4.4.0"
STREAMS = {"3.9": "3.9.2", "4.2": "4.2.2", "4.3": "4.3.2", "4.4": "4.4.0"}
OLD_STREAMS = {"2.7": "2.7.0", "2.8": "2.8.2", "3.0": "3.0.2"}
"""They run the small application of java/old."""
REGISTRY = "2.6.13.Final"
_MAVEN = ("mvn", "--quiet", "--batch-mode")
_QUICK_MAVEN = {"MAVEN_OPTS": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"}
SOURCES = Path(__file__).parent / "java"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "streamctl-tests"

# These JVMs live for seconds, so a quick start matters more than peak speed.
JAVA = ["java", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xmx1g", "-Djava.net.preferIPv4Stack=true"]
JAVA += ["-Xlog:disable", "-XX:-UsePerfData", "-XX:CompileThresholdScaling=8"]


def missing_tools():
    return [tool for tool in ("java", "javac", "mvn") if shutil.which(tool) is None]


def broker_classpath(version=BROKER):
    """Kafka before 2.4 has no build for Scala 2.13."""
    return _jars("kafka_2.12" if version.startswith(("2.2.", "2.3.")) else "kafka_2.13", version)


def tools_classpath():
    return _jars("kafka-tools", BROKER)


def resetter_command():
    """With the JVM options of Kafka's own script."""
    classpath = f"{tools_classpath()}:{_jars('kafka-streams', BROKER)}"
    return ["java", "-Xmx512M", "-XX:+UseG1GC", "-cp", classpath, "org.apache.kafka.tools.StreamsResetter"]


def registry_jar():
    name = f"apicurio-registry-app-{REGISTRY}"
    artifact = f"-Dartifact=io.apicurio:apicurio-registry-app:{REGISTRY}:tar.gz:all"
    archive = cached(f"{name}-archive", *_MAVEN, "dependency:copy", artifact, "-DoutputDirectory={}")
    return cached(name, "tar", "-xf", archive / f"{name}-all.tar.gz", "-C", "{}") / f"{name}-runner.jar"


def application_command(version):
    """The JVM's command line, and the place for an archive of its classes, with which it starts much sooner."""
    classpath = compiled_classpath(version, SOURCES / "old" if version in OLD_STREAMS else SOURCES, SOURCES / "host")
    packed, _, jars = classpath.partition(":")
    (rocksdb,) = Path(jars).parent.glob("rocksdbjni-*.jar")
    library = cached(rocksdb.stem, sys.executable, "-m", "zipfile", "--extract", rocksdb, "{}")
    (jose,) = Path(broker_classpath()).parent.glob("jose4j-*.jar")  # An OAUTHBEARER login needs it.
    return [*JAVA, f"-Djava.library.path={library}", "-cp", f"{classpath}:{jose}"], Path(packed).with_name(
        "classes.jsa"
    )


def compiled_classpath(version, *directories):
    """That of the Java files in some directories, with Streams."""
    release = (STREAMS | OLD_STREAMS)[version]
    jars = _jars("kafka-streams", release)
    sources = sorted(source for directory in directories for source in directory.glob("*.java"))
    digest = hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()[:12]
    name = f"{release}-{digest}"
    classes = cached(f"classes-{name}", "javac", "-J-XX:TieredStopAtLevel=1", "-cp", jars, "-d", "{}", *sources)
    packed = cached(f"packed-{name}", "jar", "--create", "--file", "{}/sample.jar", "-C", classes, ".")
    return f"{packed}/sample.jar:{jars}"


def _jars(artifact, version):
    directory = cached(
        f"{artifact}-{version}",
        *(*_MAVEN, "--file", SOURCES / "pom.xml", "dependency:copy-dependencies"),
        *(f"-Dkafka.artifact={artifact}", f"-Dkafka.version={version}", "-DoutputDirectory={}"),
    )
    return f"{directory}/*"


def cached(name, *command):
    """The directory that `command` fills, once. `{}` in an argument stands for it."""
    target, partial = CACHE / name, CACHE / f"{name}.partial"
    if target.exists():
        return target
    CACHE.mkdir(parents=True, exist_ok=True)
    # One lock for each program, since two runs of Maven would both write to its repository.
    with (CACHE / f"{Path(command[0]).name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not target.exists():
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir()
            arguments = [str(argument).replace("{}", str(partial)) for argument in command]
            done = subprocess.run(
                arguments, cwd=CACHE, env=_QUICK_MAVEN | os.environ, capture_output=True, text=True, check=False
            )
            if done.returncode:
                raise RuntimeError(f"{command[0]} failed for {name}:\n{done.stdout}{done.stderr}")
            partial.rename(target)
    return target
