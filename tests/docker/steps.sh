# Runs a Dockerfile's steps in trees, for bash scripts that have read debian-tree.sh and php-tree.sh.
# An instruction it does not know is an error.
#
# It keeps base trees and cache mounts in $cache, and stages in $work. A build leaves the image in
# $root, $user, $workdir, $environment, $health_check and $start.

readonly SUITE=trixie

do_FROM() {
    # An application's image goes on from the image that was built last.
    [[ $1 != oxphp:* ]] || return 0
    if has_stage "$1"; then
        run_stage "$1"
        return
    fi
    root=$(mktemp -u "$work/stage-XXXXXX") user=0:0 workdir=/
    environment=("PATH=$TREE_PATH")
    [[ -d $cache/$SUITE ]] || make_tree $SUITE "$cache/$SUITE"
    case $1 in
        debian:13-slim) cp -a "$cache/$SUITE" "$root" ;;
        "php:$PHP_SERIES-cli-$SUITE")
            [[ -d $cache/php-$PHP_SERIES ]] || make_php_tree "$cache/$SUITE" "$cache/php-$PHP_SERIES"
            use_php_tree "$cache/php-$PHP_SERIES"
            ;;
        *) fail "nothing stands in for $1" ;;
    esac
}

do_RUN() {
    local command=$1 mounts=
    while [[ $command =~ ^--mount=type=cache,target=([^ ,]+)\ +(.*) ]]; do
        local target=${BASH_REMATCH[1]}
        command=${BASH_REMATCH[2]}
        mounts+=$(binding "$cache/mounts$target" "$target")
    done
    contained_with_downloads "$mounts" sh -c "$command"
}

# Builds stage $1 without disturbing the current one, and sets $from to its tree.
build_aside() {
    local root user workdir environment health_check start
    has_stage "$1" || fail "there is no stage $1"
    run_stage "$1"
    from=$root
}

do_COPY() {
    local from=$context
    if [[ $1 == --from=* ]]; then
        build_aside "${1#--from=}"
        shift
    fi
    [[ $# == 2 && -d $from/$1 ]] || fail "COPY takes one directory here"
    copy_directory "$from/$1" "$2"
}

copy_directory() {
    local to=$2
    [[ $to == /* ]] || to=$workdir/$to
    mkdir -p "$root$to"
    cp -a --no-preserve=ownership "$1/." "$root$to"
}

has_stage() {
    [[ -f $stages/$1 ]]
}

run_stage() {
    local instruction rest words
    while read -ru 3 instruction rest; do
        echo "--- $1: $instruction $rest"
        read -ra words <<< "$rest"
        case $instruction in
            FROM | COPY) "do_$instruction" "${words[@]}" ;;
            RUN) do_RUN "$rest" ;;
            WORKDIR) workdir=$rest && mkdir -p "$root$workdir" ;;
            ENV) environment+=("${words[@]}") ;;
            USER) user=$rest ;;
            EXPOSE) ;;
            HEALTHCHECK) health_check=${rest#*CMD } ;;
            CMD) mapfile -t start < <(jq -r '.[]' <<< "$rest") ;;
            *) fail "unknown instruction $instruction" ;;
        esac
    done 3< "$stages/$1" < /dev/null
}

# Writes each stage of Dockerfile $1 to a file in $stages, and links the last one to `default`.
# The arguments that precede the first stage have their default values.
split_stages() {
    local instruction rest name stage= count=0
    local -A arguments=()
    while read -r instruction rest; do
        if [[ $instruction == FROM ]]; then
            for name in "${!arguments[@]}"; do
                rest=${rest//"\${$name}"/${arguments[$name]}}
            done
            stage=$((count++))
            [[ $rest != *' AS '* ]] || stage=${rest##* }
        elif [[ -z $stage ]]; then
            [[ $instruction == ARG ]] || fail "$instruction precedes the first stage"
            arguments[${rest%%=*}]=${rest#*=}
            continue
        fi
        echo "$instruction $rest" >> "$stages/$stage"
    done < <(grep -vE '^\s*(#|$)' "$1" | sed -z 's/\\\n//g')
    ln -s "$stage" "$stages/default"
}

# Builds stage $2, or else the last, of the Dockerfile in directory $1, and the stages that it needs.
build() {
    local context stages ignored=$1/.dockerignore
    context=$(mktemp -d "$work/context-XXXXXX") stages=$(mktemp -d "$work/stages-XXXXXX")
    [[ -f $ignored ]] || ignored=/dev/null
    tar -cC "$1" --anchored --exclude-from=<(sed 's|^|./|' "$ignored") . | tar -xC "$context"
    split_stages "$1/Dockerfile"
    run_stage "${2:-default}"
}
