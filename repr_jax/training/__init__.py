"""The task loop, the chunk loop, the actor-learner loop and the teacher cache."""
